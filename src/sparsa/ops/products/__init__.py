"""Matrix products, contractions and `einsum`."""
