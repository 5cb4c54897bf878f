# shellcheck shell=bash
# What `./dev install` and `./dev conda` do once the toolchain is there.

# package_file ENVIRONMENT NAME: prints the record of an installed package.
package_file() {
  local file
  for file in "$1/conda-meta/$2"-*.json; do
    [[ ${file%-*-*} != "$1/conda-meta/$2" ]] || echo "$file"
  done
}

# runtime_packages ENVIRONMENT PROGRAM...: prints, as conda's explicit list, the very packages whose
# libraries those programs load, and all that these depend on.
runtime_packages() {
  local environment=$1 file name queue
  local -A seen=()
  mapfile -t queue < <(
    ldd "${@:2}" | awk '$2 == "=>" { print "\"lib/" $1 "\"" }' | sort -u |
      grep -lF -f /dev/stdin "$environment"/conda-meta/*.json
    package_file "$environment" zlib # gRPC's CMake package asks for its headers.
  )
  while [[ ${#queue[@]} -gt 0 ]]; do
    file=${queue[-1]}
    unset 'queue[-1]'
    [[ -z ${seen[$file]:-} ]] || continue
    seen[$file]=1
    while read -r name; do
      mapfile -t -O "${#queue[@]}" queue < <(package_file "$environment" "$name")
    done < <(sed -nE '/^ *"depends": \[$/,/^ *\]/ s/^ *"([^ "]+)( .*)?",?$/\1/p' "$file")
  done
  echo @EXPLICIT
  sed -nE 's/^ *"url": "(.*)",?$/\1/p' "${!seen[@]}" | sort
}

# is_our_runtime FOLDER: whether install_runtime has made it, to the end.
is_our_runtime() { grep -qsx @EXPLICIT "$1/.packages"; }

# settle_runtime FOLDER: ends an installation. One that is not whole gives way to the previous one.
settle_runtime() {
  local folder=$1 scratch=$1.installing
  [[ -d $scratch ]] || return 0
  if ! is_our_runtime "$folder"; then
    rm -rf "$folder"
    [[ ! -e $scratch/previous ]] || mv "$scratch/previous" "$folder"
  fi
  rm -rf "$scratch"
}

# install_runtime FOLDER LIST: makes FOLDER a conda environment of exactly those packages. They hold
# their own path, so they cannot be installed elsewhere first; the previous ones wait aside instead.
install_runtime() (
  folder=$1 list=$2 scratch=$1.installing
  settle_runtime "$folder" # After one that was killed.
  [[ $(cat "$folder/.packages" 2>/dev/null) != "$list" ]] || return 0
  [[ ! -e $folder ]] || is_our_runtime "$folder" || die "$folder is not vtrain's; move it away"
  say "Installing the programs' libraries into $folder"
  trap 'settle_runtime "$folder"' EXIT
  trap 'exit 1' HUP INT TERM # Unlike the default, this waits for the client to end.
  mkdir -p "$scratch"
  echo "$list" >"$scratch/packages.txt"
  [[ ! -e $folder ]] || mv "$folder" "$scratch/previous"
  MAMBA_ROOT_PREFIX=${MAMBA_ROOT_PREFIX:-$VT_CACHE/mamba} \
    "$(conda_client)" create --yes --quiet --prefix "$folder" --file "$scratch/packages.txt" >&2 ||
    die "could not install the libraries; the prefix is as it was"
  mv "$scratch/packages.txt" "$folder/.packages"
)

# install_programs PREFIX NAME...: installs from $BUILD, so that nothing outside PREFIX is needed.
# The libraries get a folder of their own, where their programs stay off the user's PATH.
install_programs() {
  local prefix=$1 names=("${@:2}") name packages
  packages=$(runtime_packages "$TOOLCHAIN" "${names[@]/#/$BUILD/bin/}")
  install_runtime "$prefix/lib/vtrain" "$packages"
  for name in common "${names[@]}"; do
    cmake --install "$BUILD" --prefix "$prefix" --component "$name" >/dev/null
  done
  for name in "${names[@]}"; do
    cmake -DPROGRAM="$prefix/bin/$name" -P cmake/UseInstalledLibraries.cmake >/dev/null
  done
  say "Installed ${names[*]} into $prefix/bin"
}

# conda_variants cpu|cuda: prints the values that deploy/conda/recipe.yaml leaves open.
conda_variants() {
  echo "flavour: [$1]"
  sed -nE 's/^project\(vtrain VERSION ([^ ]+) .*/version: ["\1"]/p' CMakeLists.txt
  "$1_packages" | sed -nE 's/^  - ([^=]+)=([^=]+)$/\1: ["\2.*"]/p
                           s/^  - ([^=]+)=([^=]+)=(.+)$/\1: ["\2.* \3"]/p'
}
