"""What JAX needs in order to work with tensors. It is imported when JAX is."""
