"""Combining entries one by one."""

__all__: list[str] = []
