"""Reading samples, fitting them to a model and splitting them."""
