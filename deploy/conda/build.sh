#!/usr/bin/env bash
# rattler-build runs this in a copy of the source; see recipe.yaml.
set -euo pipefail

launcher=
if [[ -n ${VT_CCACHE_DIR:-} ]]; then
  launcher=ccache
  export CCACHE_DIR=$VT_CCACHE_DIR CCACHE_DEPEND=1 CCACHE_COMPILERCHECK=content
  export CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime
  # The precompiled header is named after this folder's time, and every object depends on that name.
  touch --date=@0 "$PREFIX/include"
fi

cmake -S . -B build -G Ninja -DVT_TESTS=OFF -DVT_CUDA="$VT_CUDA" \
  -DCMAKE_PREFIX_PATH="$PREFIX" -DCMAKE_CXX_COMPILER="$BUILD_PREFIX/bin/clang++" \
  -DCMAKE_CXX_COMPILER_LAUNCHER="$launcher" -DCMAKE_CXX_FLAGS="-isystem $PREFIX/include" \
  -DCMAKE_LINKER_TYPE=MOLD -DCMAKE_EXE_LINKER_FLAGS="-L$PREFIX/lib -Wl,-rpath,$PREFIX/lib"
ninja -C build -j "${VT_JOBS:-$(nproc)}" programs
cmake --install build --prefix "$PREFIX"
