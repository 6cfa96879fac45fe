"""Diagonals, bands and triangles."""
