# The pinned toolchain and libraries. tools/dev installs them; CUDA comes from the machine or tools/cuda.yml.
# A DGX Spark builds from this list too, so every pin must exist for linux-aarch64.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - bazel=7.7.1
  - gxx=14
  - binutils
  - patchelf
  - libabseil=20260107.1
  - spdlog=1.17.0
  - nlohmann_json=3.12.0
  - openssl=3.6
  - gtest=1.17.0
  - gmock=1.17.0
  - pcre2=10.47
  - libutf8proc=2.11.3
  - libhwy=1.4.0
  - prometheus-cpp=1.3.0
  - clang-tools=21.1.8
  - clang=21.1.8
  - python=3.12
  - pip
