#!/usr/bin/env bash
# Builds the numerical core (kernels, nn, models, diffusion, parallel, optim) against the PyTorch
# that $PYTHON imports, and runs its tests and the step benchmark: on the first GPU and over NCCL if
# there is one. It needs only g++ and nvcc and downloads nothing, for GPU machines where ./dev cannot
# install its environment. Take build/portable along.
#
#   pack             on a connected machine: copies the libraries that PyTorch lacks, and the
#                    benchmark's peers, into build/portable
#   (no verb)        builds, tests and measures
#   test             builds and tests
#   bench [ARG]...   runs tests/bench/step_bench.py, after a build; on a GPU, in bf16 at real sizes
set -euo pipefail
cd "$(dirname "$0")/.."
portable=build/portable
python=${PYTHON:-python3}

pack() {
  # shellcheck source=tools/environments.sh
  source tools/environments.sh
  local toolchain peer
  toolchain=$(cpu_environment)
  mkdir -p $portable/{include,lib,python}
  cp -rL "$toolchain"/include/{gtest,gmock,nlohmann} $portable/include
  cp -L "$toolchain"/lib/lib{gtest,gtest_main,gmock}.so* $portable/lib
  for peer in diffusers peft; do
    cp -rL "$(python_environment)"/lib/python3.??/site-packages/$peer{,-*.dist-info} $portable/python
  done
  find $portable/python -name __pycache__ -prune -exec rm -r {} +
}

build() {
  local facts torch flags libraries folder library source objects=build/core-objects
  mapfile -t facts < <("$python" -c '
import pathlib, torch
print(pathlib.Path(torch.__file__).parent)
print(torch.version.cuda or "")')
  torch=${facts[0]}
  local sources=(worker/{kernels,kernels/fused,nn,models,models/*,diffusion,parallel,optim}/*.cc
    tests/support/{tensors,strict_backend}.cc tests/bench/model_bench.cc
    tests/worker/{kernels,models,diffusion,parallel,optim}/*_test.cc)
  # Without oneDNN, CPU convolutions take the path that GPUs do. Real warps need no stand-in.
  local left_out='onednn_|cpu_conv\.cc|warp_test'
  flags=(-std=c++20 -O1 -fopenmp -w -I. -Iworker/parallel/gloo_declarations "-I$portable/include"
    "-I$torch/include" "-I$torch/include/torch/csrc/api/include")
  libraries=("-Wl,--no-as-needed,--allow-shlib-undefined" "-L$torch/lib" "-L$portable/lib"
    "-Wl,-rpath,$torch/lib:$PWD/$portable/lib" -ltorch_cpu -lc10)
  rm -rf $objects && mkdir -p $objects
  if [[ -n ${facts[1]} ]]; then
    flags+=(-DVT_CUDA)
    for folder in "$torch"/../nvidia/*/include /usr/local/cuda/include; do flags+=("-I$folder"); done
    libraries+=(-ltorch_cuda -lc10_cuda)
    for library in "$torch"/../nvidia/*/lib/lib{cudart,nccl}.so.*; do
      [[ ! -e $library ]] || libraries+=("$library" "-Wl,-rpath,${library%/*}")
    done
    PATH=$PATH:/usr/local/cuda/bin nvcc -std=c++20 -O2 -arch=native -Xcompiler -fPIC -I. \
      -c worker/kernels/fused/gpu.cu -o $objects/worker_gpu.o
  else
    left_out+='|nccl'
  fi
  for source in "${sources[@]}"; do
    [[ $source =~ $left_out ]] || echo "$source -o $objects/${source//\//_}.o"
  done | xargs -P "$(nproc)" -L 1 "${CXX:-g++}" "${flags[@]}" -c
  "${CXX:-g++}" -fopenmp $objects/{worker,tests_bench}_*.o -o build/model_bench "${libraries[@]}"
  "${CXX:-g++}" -fopenmp $objects/{worker,tests_support,tests_worker}_*.o -o build/core_test \
    "${libraries[@]}" -lgtest -lgtest_main -lgmock
}

bench() {
  local where=()
  if "$python" -c 'import torch; exit(not torch.cuda.is_available())'; then
    where=(--device=cuda:0 --precision=bf16)
  fi
  PYTHONPATH=${PYTHONPATH:+$PYTHONPATH:}tests/support:$portable/python \
    "$python" tests/bench/step_bench.py "${where[@]}" build/step_bench "$@"
}

case ${1:-all} in
  pack) pack ;;
  bench) bench "${@:2}" ;;
  test | all)
    build
    build/core_test
    [[ ${1:-} == test ]] || bench
    ;;
  *)
    echo "$0: the verbs are pack, test and bench" >&2
    exit 2
    ;;
esac
