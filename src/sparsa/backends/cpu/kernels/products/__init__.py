"""Products of a sparse operand with dense ones. Those of two sparse ones are in `spgemm`."""
