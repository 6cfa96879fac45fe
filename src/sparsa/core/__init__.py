"""The model: shapes, patterns, tensors, and the checks on indices that come from outside."""
