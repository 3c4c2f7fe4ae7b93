"""Cross-layer equalisation (Nagel et al., 2019): evening out the channels of a tensor.

A channel is scaled in the layers that write it, and scaled back in those that read it. Ours
differs from the paper in these ways:

- The factors minimise the predicted noise of activations and weights together, from calibration.
  The paper uses no data, and evens out the weights' ranges alone.
- It follows a tensor through residual additions, and not only from one layer to the next.
- Where no layer can take the factors, it adds a Mul if that is worth its time.
"""
