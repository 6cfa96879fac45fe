"""Implementations of the primitives, one folder per device. They see arrays and layouts only."""
