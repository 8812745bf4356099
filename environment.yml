# The host compiler and the libraries. tools/dev installs them; Bazel, clang and CUDA have their own lists in tools/.
# A DGX Spark builds from this list too, so every pin must exist for linux-aarch64.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - gxx=16
  - binutils
  - patchelf
  - libabseil=20260526.0
  - spdlog=1.17.0 # Holds fmt at 12.1.
  - nlohmann_json=3.12.0
  - openssl=3.6 # Python 3.12, cpp-httplib and prometheus-cpp exclude 4.0.
  - gtest=1.18.0
  - pcre2=10.47
  - libutf8proc=2.11.3
  - libhwy=1.4.0
  - prometheus-cpp=1.3.0
  - python=3.12 # The tests must also run on a DGX Spark's own Python.
  - pip
