"""Solving layers in order, each on what the quantized layers before it really give.

GPTQ's own code also feeds each layer the quantized model's activations, but aims at the float
weights' output on those. Here the aim is the float model's output, as in GPTAQ and Qronos, so a
layer also makes up for the errors before it. Ours first moves the weights by a ridge regression,
and then rounds them as usual. The report calls that step `error-correction`.
"""
