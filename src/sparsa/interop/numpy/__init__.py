"""How Python's operators, NumPy's functions and PyTorch's operators reach the operations."""
