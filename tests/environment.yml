# The outside oracles that tests and benchmarks compare against, and the Python linters.
name: vtrain-python
channels: [conda-forge]
dependencies:
  - python=3.12
  - pytorch=2.10.0=cpu_mkl*
  - scikit-image=0.26.0
  - prometheus_client=0.23.1
  - tensorboard=2.20.0
  - setuptools<81  # TensorBoard imports pkg_resources.
  - pyyaml=6.0.3
  - types-pyyaml=6.0.12.20260815
  - pytest=9.1.1
  - mypy=1.20.0
  - ruff=0.16.9
  - pip
  - pip:
      - diffusers==0.40.0
