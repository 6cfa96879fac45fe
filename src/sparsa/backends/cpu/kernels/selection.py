"""Picking entries out."""

__all__: list[str] = []
