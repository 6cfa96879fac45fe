"""Joining, repeating and padding tensors."""

__all__: list[str] = []
