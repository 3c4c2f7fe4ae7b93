"""The file format of layers with one-bit weights: writing it, and finding it again."""
