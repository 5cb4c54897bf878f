# What the CUDA build adds to environment.yml. This libtorch replaces the one named there.
dependencies:
  - libtorch=2.10.0=cuda130*
  - cuda-version=13.0
  - cuda-crt-dev_linux-64
  - cuda-cudart-dev
  - cuda-libraries-dev
  - cuda-nvcc-impl
  - gxx_impl_linux-64=14  # For nvcc, which knows no Clang this new.
  - nccl=2.29.3.1
