# Programs that only `tools/dev lint` needs. They stand apart so that a machine without them can build and test.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - buildifier=8.5.1
  - shellcheck=0.11.0
