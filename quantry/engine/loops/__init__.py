"""Running a model in a loop, as its users do: a decoder through its cache, or over a stream."""
