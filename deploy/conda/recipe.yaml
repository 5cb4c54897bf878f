# `./dev conda [cuda]` builds this. It supplies the variants: `version` from CMakeLists.txt,
# `flavour`, and every dependency's pin from environment.yml.
package:
  name: vtrain
  version: ${{ version }}

source:
  path: ../..

build:
  number: 0
  string: ${{ flavour }}_h${{ hash }}_0
  script:
    file: build.sh
    env:
      VT_CUDA: ${{ "ON" if flavour == "cuda" else "OFF" }}
      VT_JOBS: ${{ env.get("VT_JOBS", default="") }}
      VT_CCACHE_DIR: ${{ env.get("CCACHE_DIR", default="") }}

requirements:
  build:
    - ccache
    - clangxx
    - cmake
    - compiler-rt
    - libgcc-devel_linux-64
    - libstdcxx-devel_linux-64
    - llvm-openmp
    - mold
    - ninja
    - pkg-config
    - sysroot_linux-64 2.34.*
    - if: flavour == "cuda"
      then:
        - cuda-nvcc-impl
        - cuda-version
        - gxx_impl_linux-64
  host:
    - cli11
    - ffmpeg
    - gmock # The precompiled header includes it.
    - icu
    - libabseil
    - libarchive
    - libarrow
    - libcurl
    - libgrpc
    - libparquet
    - libprotobuf
    - libsqlite
    - libtorch
    - llvm-openmp
    - nlohmann_json
    - onednn
    - openssl
    - prometheus-cpp
    - xxhash
    - yaml-cpp
    - zlib
    - if: flavour == "cuda"
      then:
        - cuda-crt-dev_linux-64
        - cuda-cudart-dev
        - cuda-libraries-dev
        - cuda-version
        - nccl
  ignore_run_exports:
    from_package: [gmock]
  # The rest comes from the libraries' run exports.
  run:
    - libgcc >=14
    - libstdcxx >=14
    - libtorch ${{ libtorch }}
    - onednn ${{ onednn }}

tests:
  - script:
      - for name in vtctl vt-server vt-keeper vt-worker vt-data vt-decoder; do "$name" --version; done

about:
  summary: A training service for video models
  license: Apache-2.0
  license_file: LICENSE
