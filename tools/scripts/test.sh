# `tools/dev test`. Sourced by tools/dev.
# shellcheck shell=bash disable=SC2154

# record REPORT COMMAND...: a failure does not stop later runs, and the summary hears of it.
record() {
  local status=0
  "${@:2}" || status=$?
  reports+=("$status:$1")
}

# Every run has these under ASan and UBSan: they read other people's bytes or keep the books of the cache.
always_sanitized=(//loader/files/... //server/{grammar,jinja,parsers,settings}/... //engine/{cache,scheduler}/...)

# bazel_tests NAME ARGUMENTS...: through tools/dev, so that ISKRA_TARGET can be set for one call.
bazel_tests() {
  record "$scratch/$1.json" "$root/tools/dev" bazel test --keep_going --build_event_json_file="$scratch/$1.json" "${@:2}"
}

# sanitized_tests SANITIZER ARGUMENTS...
sanitized_tests() {
  bazel_tests "$1" --config="$1" --build_tests_only --platform_suffix="$1" --experimental_convenience_symlinks=ignore "${@:2}"
}

run_tests() {
  [[ $# == 0 || $* == --full ]] || die "test takes only --full; for single tests see docs/development/tests.md"
  set_up_build
  set_up_checks
  make_scratch
  # Bazel runs each test in a folder of its own.
  if [[ -n ${ISKRA_TEST_DATA:-} ]]; then ISKRA_TEST_DATA=$(realpath -e "$ISKRA_TEST_DATA"); fi
  cd "$root" || exit
  local reports=()

  bazel_tests unit //...
  ISKRA_BIN=$root/bazel-bin record "$scratch/pytest.xml" python -m pytest -q --junitxml="$scratch/pytest.xml" "$@"
  if [[ $* == --full ]]; then
    sanitized_tests asan //...
    sanitized_tests tsan //...
    if [[ $target == x86_64 ]]; then ISKRA_TARGET=aarch64 ISKRA_CUDA_ARCHS=121a bazel_tests aarch64 //...; fi
  else
    # These run for less time than optimising them would take.
    sanitized_tests asan --copt=-O0 --copt=-U_FORTIFY_SOURCE "${always_sanitized[@]}"
  fi
  python -m tests.support.summary "${reports[@]}"
}
