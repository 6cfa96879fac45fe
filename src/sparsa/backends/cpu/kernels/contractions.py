"""Products beyond those of two matrices."""

__all__: list[str] = []
