"""Products with dense operands."""
