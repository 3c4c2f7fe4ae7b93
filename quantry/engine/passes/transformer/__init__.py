"""The rewrites between the weighted layers of a transformer that `fuse` applies."""
