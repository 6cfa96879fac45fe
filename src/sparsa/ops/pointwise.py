"""Named elementwise functions."""

__all__: list[str] = []
