"""The `bitserial` device: packed layers on XNOR and popcount kernels."""
