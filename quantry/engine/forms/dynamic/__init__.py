"""The family `dynamic`: int8 matmuls whose input is quantized at run time."""
