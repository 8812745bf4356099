# The CUDA Toolkit that tools/dev installs when the machine has none that can build for the GPU.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - cuda-version=13.0 # A DGX Spark's.
  - cuda-nvcc-impl
  - cuda-cudart-static
  - cuda-cccl
