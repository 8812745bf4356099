# Bazel stands apart, as its package needs an older Abseil than iskra's.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - bazel=7.7.1 # conda-forge's 8 cannot be installed, and 9 has neither WORKSPACE nor the C++ rules.
