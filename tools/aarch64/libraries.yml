# The libraries of environment.yml for Arm, less GoogleTest, which tools/scripts/aarch64.sh compiles.
# Abseil and Highway are a release behind: the newer Arm packages have not been tried.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - libabseil=20260107.1
  - spdlog=1.17.0
  - nlohmann_json=3.12.0
  - openssl=3.6
  - pcre2=10.47
  - libutf8proc=2.11.3
  - libhwy=1.3.0
  - prometheus-cpp=1.3.0
