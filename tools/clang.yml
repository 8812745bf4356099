# For `tools/dev lint` and `tools/dev fuzz`. clang reads the standard library of the GCC beside it.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - clang=22
  - clang-tools=22
  - gxx=16
