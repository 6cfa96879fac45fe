"""Changing the shape of one tensor."""

__all__: list[str] = []
