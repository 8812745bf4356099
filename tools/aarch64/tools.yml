# What compiles for Arm on an x86-64 machine, and runs the result.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - gxx_impl_linux-aarch64=15 # The newest cross-compiler. nvcc accepts it too.
  - qemu-execve-aarch64
