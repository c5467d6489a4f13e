"""What a graph is: dtypes, types, dims, values, ops, and what an op may ask of a builder."""
