# cpp-httplib is one header, and conda-forge has this version for x86-64 alone. Every CPU's build reads that copy.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - cpp-httplib=0.43.2
