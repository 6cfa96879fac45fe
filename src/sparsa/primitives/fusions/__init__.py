"""Compositions of primitives, each of which a back end may replace with one kernel."""
