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

# install_runtime FOLDER LIST: makes FOLDER a conda environment of exactly those packages.
install_runtime() {
  local folder=$1 list=$2 scratch
  [[ $(cat "$folder/.packages" 2>/dev/null) != "$list" ]] || return 0
  [[ ! -e $folder || -d $folder/conda-meta ]] || die "$folder is not vtrain's; move it away"
  say "Installing the programs' libraries into $folder"
  rm -rf "$folder"
  scratch=$(mktemp --suffix=.txt)
  echo "$list" >"$scratch"
  MAMBA_ROOT_PREFIX=${MAMBA_ROOT_PREFIX:-$VT_CACHE/mamba} \
    "$(conda_client)" create --yes --quiet --prefix "$folder" --file "$scratch" >&2 ||
    die "could not install the libraries"
  rm "$scratch"
  echo "$list" >"$folder/.packages"
}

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
