"""Binarisation: one-bit weights, on activations of one or two bits.

A layer that was trained this way (as in XNOR-Net or DoReFa-Net) is recognised and kept exactly.
A float layer takes the signs of its weights, as in XNOR-Net. But its scales and biases are fitted
by least squares on calibration rows, and its activation levels by Lloyd's algorithm.
"""
