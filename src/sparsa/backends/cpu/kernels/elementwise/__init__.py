"""Elementwise work on large arrays of values."""
