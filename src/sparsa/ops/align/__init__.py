"""Lining up the entries of several operands, which most other operations start with."""
