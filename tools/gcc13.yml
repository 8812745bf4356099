# The DGX Spark's own compiler. nvcc uses it for the host side of .cu files, as CUDA 13.0 accepts no GCC above 15,
# and `tools/dev lint` checks that it accepts the other host code too.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - gxx=13
