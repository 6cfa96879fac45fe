"""Moving elements without changing them: reshaping, transposing, joining, repeating."""
