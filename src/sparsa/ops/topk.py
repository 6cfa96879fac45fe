"""The largest entries of a product."""

__all__: list[str] = []
