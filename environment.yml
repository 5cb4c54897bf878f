# What builds and runs vtrain on CPUs. `./dev` installs it outside the checkout.
name: vtrain
channels: [conda-forge]
dependencies:
  - libtorch=2.10.0=cpu_mkl*
  # Libraries
  - cli11=2.7.2
  - ffmpeg=8.1.2
  - libabseil=20260107.1
  - libcurl=8.23.0
  - libgrpc=1.78.1
  - libprotobuf=6.33.5
  - libsqlite=3.54.1
  - nlohmann_json=3.12.0
  - onednn=3.13.4=omp*
  - openssl=3.6.5
  - prometheus-cpp=1.3.0
  - xxhash=0.8.3
  - yaml-cpp=0.8.0
  - zlib=1.3.2
  - gmock=1.17.0
  - gtest=1.17.0
  # Tools. clang-tidy reads a precompiled header only from a compiler of its own version.
  - clang=22.1.0
  - clangxx=22.1.0
  - clang-tools=22.1.0
  - libgcc-devel_linux-64=14
  - libstdcxx-devel_linux-64=14
  - buf=1.66.0
  - ccache=4.14
  - cmake=4.4.4
  - mold=2.40.4
  - ninja=1.13.2
  - pkg-config=0.29.2
  - shellcheck=0.11.0
