#!/usr/bin/env bash
# Builds the numerical core (kernels, nn, models, diffusion, parallel, optim) against the PyTorch
# that $PYTHON imports, and runs its tests: on the first GPU and over NCCL if there is one. It needs
# only g++ and downloads nothing, for GPU machines where ./dev cannot install its environment.
#
#   tools/test_core_on_pip_torch.sh pack   on a connected machine: copies the two libraries that
#                                          PyTorch lacks into build/portable
#   tools/test_core_on_pip_torch.sh        on the GPU machine, with build/portable taken along
set -euo pipefail
cd "$(dirname "$0")/.."
portable=build/portable

if [[ ${1:-} == pack ]]; then
  # shellcheck source=tools/environments.sh
  source tools/environments.sh
  toolchain=$(cpu_environment)
  mkdir -p $portable/{include,lib}
  cp -rL "$toolchain"/include/{gtest,gmock,nlohmann} $portable/include
  cp -L "$toolchain"/lib/lib{gtest,gtest_main,gmock}.so* $portable/lib
  exit
fi

mapfile -t facts < <("${PYTHON:-python3}" -c '
import pathlib, torch
print(pathlib.Path(torch.__file__).parent)
print(torch.version.cuda or "")')
torch=${facts[0]}
sources=(worker/{kernels,nn,models,models/*,diffusion,parallel,optim}/*.cc
  tests/support/{tensors,strict_backend}.cc tests/worker/{kernels,models,diffusion,parallel,optim}/*_test.cc)
# Without oneDNN, CPU convolutions take the path that GPUs do.
left_out='onednn_conv|cpu_conv\.cc'
flags=(-std=c++20 -O1 -fopenmp -w -I. -Iworker/parallel/gloo_declarations "-I$portable/include"
  "-I$torch/include" "-I$torch/include/torch/csrc/api/include")
libraries=(-ltorch_cpu -lc10 -lgtest -lgtest_main -lgmock)
if [[ -n ${facts[1]} ]]; then
  flags+=(-DVT_CUDA)
  for folder in "$torch"/../nvidia/*/include /usr/local/cuda/include; do flags+=("-I$folder"); done
  libraries+=(-ltorch_cuda -lc10_cuda)
  for library in "$torch"/../nvidia/*/lib/lib{cudart,nccl}.so.*; do
    [[ ! -e $library ]] || libraries+=("$library" "-Wl,-rpath,${library%/*}")
  done
else
  left_out+='|nccl'
fi

objects=build/core-objects
rm -rf $objects && mkdir -p $objects
for source in "${sources[@]}"; do
  [[ $source =~ $left_out ]] || echo "$source -o $objects/${source//\//_}.o"
done | xargs -P "$(nproc)" -L 1 "${CXX:-g++}" "${flags[@]}" -c
"${CXX:-g++}" -fopenmp $objects/*.o -o build/core_test -Wl,--no-as-needed,--allow-shlib-undefined \
  "-L$torch/lib" "-L$portable/lib" "-Wl,-rpath,$torch/lib:$PWD/$portable/lib" "${libraries[@]}"
build/core_test
