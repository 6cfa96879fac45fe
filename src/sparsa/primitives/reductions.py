"""Reducing groups of entries."""

__all__: list[str] = []
