# Programs that the tests need; `tools/dev lint` uses them too.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - cuda-cuobjdump=13.2
  - docker-compose=5.5.1
