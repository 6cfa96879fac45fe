"""The CUDA back end beside torch.sparse and CuPy: `python -m benchmarks.gpu`."""
