# What `./dev package` needs beside the build's own environment.
name: frit-package
channels:
  - conda-forge
dependencies:
  - python >=3.12,<3.13
  - pip
  - nanobind >=2.12,<3
  - scikit-build-core >=0.11
  - patchelf >=0.17,<0.18  # 0.18.0 writes libraries that the loader refuses.
