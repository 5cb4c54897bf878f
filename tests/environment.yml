# The outside oracles that tests and benchmarks compare against, what builds and tests the Python
# client, and the Python linters.
name: vtrain-python
channels: [conda-forge]
dependencies:
  - python=3.12
  - pytorch=2.10.0=cpu_mkl*
  - scikit-image=0.26.0
  - torchcodec=0.10.0=cpu*
  - torchvision=0.25.0=cpu*
  - prometheus_client=0.23.1
  - tensorboard=2.20.0
  - setuptools<81  # TensorBoard imports pkg_resources.
  - grpcurl=1.9.3
  - psutil=7.2.2
  - pytest=9.1.1
  # The Python client
  - grpcio=1.78.1
  - grpcio-tools=1.78.1
  - hatchling=1.32.4
  - protobuf=6.33.5
  - pyyaml=6.0.3
  - wandb=0.25.1
  # Linters
  - mypy=1.20.0
  - ruff=0.16.9
  - types-protobuf=7.34.1.20260518
  - types-pyyaml=6.0.12.20260815
  - pip
  - pip:
      - diffusers==0.40.0
      - ftfy==6.3.1
      - lpips==0.1.4
      - peft==0.22.0
      - sentencepiece==0.2.3
      - transformers==5.24.1
      - types-grpcio==1.85.0.20261028
