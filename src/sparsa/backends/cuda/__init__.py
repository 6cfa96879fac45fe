"""The CUDA back end: Triton kernels and PyTorch's sort, scan and search, on CUDA tensors."""
