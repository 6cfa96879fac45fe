"""Rearranging entries."""

__all__: list[str] = []
