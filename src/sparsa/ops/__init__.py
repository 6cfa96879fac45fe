"""What each operation means on an N-D tensor, written once, above the primitives."""
