"""Timing sparsa beside its peers: `sparsa bench`, and what it shares with `benchmarks/`."""
