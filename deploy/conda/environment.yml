# What builds the conda package and lints the deployment files.
name: vtrain-packaging
channels: [conda-forge]
dependencies:
  - actionlint=1.7.12
  - patchelf=0.17.2
  - rattler-build=0.63.0
