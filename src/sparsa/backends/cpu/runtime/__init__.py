"""What kernels stand on: their types, their compiler and cache, and the threads that run them."""
