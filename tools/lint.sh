#!/usr/bin/env bash
# What `./dev lint [--fix]` runs. It expects the toolchain on PATH, and $PYTHON, $BUILD and $VT_CACHE.
set -uo pipefail

failed=()
check() {
  echo "==> $1" >&2
  "${@:2}" || failed+=("$1")
}

mapfile -t cpp < <(find client cmake common examples server tests tools worker -name '*.cc' -o -name '*.h')

# The page up to its marker line, then the tables that the .proto comments give.
spec_page() {
  sed '/^<!-- Generated/q' docs/job-spec.md
  "$BUILD/tools/spec_reference" <"$BUILD/tools/job_spec.binpb"
}

if [[ ${1:-} == --fix ]]; then
  clang-format -i "${cpp[@]}"
  "$PYTHON/ruff" check --quiet --fix-only
  "$PYTHON/ruff" format --quiet
  page=$(spec_page) && echo "$page" >docs/job-spec.md
  "$PYTHON/python" -B tools/dashboards/write.py
elif [[ $# -gt 0 ]]; then
  echo "dev: lint takes only --fix" >&2
  exit 2
fi

check clang-format clang-format --dry-run --Werror "${cpp[@]}"
check "buf lint" buf lint proto
check shellcheck shellcheck --external-sources dev .ci/run tools/*.sh deploy/*/*.{sh,sbatch}
check actionlint actionlint .github/workflows/*.yml
check "ruff check" "$PYTHON/ruff" check --quiet
check "ruff format" "$PYTHON/ruff" format --quiet --diff
check mypy "$PYTHON/mypy" tools tests/{bench,support} examples/*.py \
  client/python/{src,hatch_build.py}
check "job spec reference" diff -u docs/job-spec.md <(spec_page)
check dashboards "$PYTHON/python" -B tools/dashboards/write.py --check
check clang-tidy "$PYTHON/python" tools/cached_tidy.py "$BUILD" --cache "$VT_CACHE/tidy"

if [[ ${#failed[@]} -gt 0 ]]; then
  printf 'dev: lint failed: %s\n' "${failed[@]}" >&2
  exit 1
fi
