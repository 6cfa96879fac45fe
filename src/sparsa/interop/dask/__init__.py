"""What Dask needs in order to carry tensors as blocks.

Each file registers itself once its part of Dask is imported. A worker imports sparsa when it
unpickles its first task or block, so it needs no setting up.
"""
