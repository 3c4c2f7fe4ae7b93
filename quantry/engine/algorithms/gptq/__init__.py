"""GPTQ (Frantar et al., 2022): rounding weights so that later ones make up for earlier errors.

Ours differs from the paper in these ways:

- It factors the Hessian itself and walks it backwards, so that no inverse is needed.
- The Hessian is centred where the layer's bias is corrected afterwards.
- The damping grows when there are few rows for the layer's width.
- Neighbouring rows can be held to a sum that x86 kernels without VNNI add without saturating.
- The result is kept only if it beats rounding to nearest on rows held out of the Hessian.

The report calls this step `error-feedback`.
"""
