# `tools/dev lint`. Sourced by tools/dev.
# shellcheck shell=bash disable=SC2154

# check PATTERN COMMAND...: runs COMMAND on the files whose paths match the Perl regular expression.
check() {
  local matching
  mapfile -t matching < <(grep -P "$1" <<<"$files")
  ((${#matching[@]})) || return 0
  local start=$SECONDS verdict=clean
  "${@:2}" "${matching[@]}" || { verdict=FAILED && failed=1; }
  say "${2##*/}: ${#matching[@]} files, $((SECONDS - start)) s, $verdict"
}

# in_parallel FUNCTION ARGUMENTS...: one call a core, each with one argument; fails if a call does.
in_parallel() {
  local argument running=0 status=0
  for argument in "${@:2}"; do
    if ((running == $(nproc))); then wait -n || status=1; else running=$((running + 1)); fi
    "$1" "$argument" &
  done
  for (( ; running > 0; running--)); do wait -n || status=1; done
  return $status
}

# tidy FILE: prints only if it is not clean.
tidy() {
  local report
  report=$("$ISKRA_ENV-clang/bin/clang-tidy" --quiet --config-file=.clang-tidy "$1" -- "${compile_flags[@]}" 2>&1) ||
    { echo "$report" && false; }
}

parse_with_gcc13() { "$ISKRA_ENV-gcc13/bin/g++" -fsyntax-only "${compile_flags[@]}" "$1" 2>&1; }

# read_together FILES, one a line: most of the time goes to the libraries' headers, so $reader takes the files as one.
# If they do not compile that way, it takes them one by one.
read_together() {
  local joined=$scratch/$BASHPID.cc report file status=0
  while read -r file; do echo "#include \"$file\""; done <<<"$1" >"$joined"
  report=$("$reader" "$joined") && return
  [[ $reader != tidy || $report == *clang-diagnostic-error* ]] || { echo "$report" && return 1; }
  while read -r file; do "$reader" "$file" || status=1; done <<<"$1"
  return $status
}

# read_by_folder READER FILES...
read_by_folder() {
  local -A folders
  local reader=$1 file
  for file in "${@:2}"; do folders[${file%/*}]+=$file$'\n'; done
  in_parallel read_together "${folders[@]%$'\n'}"
}

tidy_cpp() { read_by_folder tidy "$@"; }

gcc13_syntax() { read_by_folder parse_with_gcc13 "$@"; }

tidy_cuda() {
  # clang's CUDA prelude includes these, which a toolkit may lack and the kernels do not use.
  touch "$scratch"/{texture_fetch_functions,curand_mtgp32_kernel}.h
  local compile_flags=("${compile_flags[@]}" -std=c++20 -idirafter "$scratch" -isystem "$(cuda_include)/cccl" --cuda-path="$CUDA_HOME"
    -Xclang -target-sdk-version=12.8 --cuda-device-only --cuda-gpu-arch=sm_90a -nocudalib -DISKRA_VARIANT=0)
  in_parallel tidy "$@"
}

compose_config() { docker-compose --file "$1" config --quiet; }

lint() {
  set_up_build
  set_up_checks
  install_python_packages "$root/tools/lint.txt"
  install_packages "$root/tools/lint.yml" "$ISKRA_ENV-lint"
  set_up_clang
  PATH=$ISKRA_ENV-lint/bin:$PATH
  make_scratch

  local paths=() path files failed=0
  for path; do paths+=("$(realpath -e "$path")"); done
  cd "$root" || exit
  files=$(git -c core.quotePath=false ls-files --cached --others --exclude-standard -- "${paths[@]}" |
    while read -r path; do if [[ -f $path ]]; then echo "$path"; fi; done)

  local compile_flags xgrammar
  bazel fetch --ui_event_filters=-info --noshow_progress @xgrammar
  xgrammar=$(bazel info output_base)/external/xgrammar
  compile_flags=(-std=c++23 -w -I. -isystem "$ISKRA_ENV/include" -isystem "$(cuda_include)" -DHWY_COMPILE_ONLY_STATIC
    -isystem "$xgrammar/include" -isystem "$xgrammar/3rdparty/dlpack/include"
    -DCPPHTTPLIB_OPENSSL_SUPPORT -DPCRE2_CODE_UNIT_WIDTH=8 -DSPDLOG_COMPILED_LIB -DSPDLOG_FMT_EXTERNAL)

  check '\.(cc|h|cu|cuh)$' "$ISKRA_ENV-clang/bin/clang-format" --dry-run --Werror
  check '(\.bazel|\.bzl|\.BUILD|WORKSPACE)$' buildifier -mode=check -lint=warn \
    -warnings=-native-cc-binary,-native-cc-common,-native-cc-info,-native-cc-library,-native-cc-test,-native-sh-test,-native-cc-toolchain
  check '\.sh$|^tools/dev$|^\.ci/run$' shellcheck --external-sources
  check '^docker/Dockerfile$' hadolint
  check '^docker/compose\.yaml$' compose_config
  check '^docker/kubernetes/.*\.yaml$' kubernetes-validate --strict --quiet
  check '\.py$' ruff check --quiet
  check '\.py$' ruff format --quiet --check
  check '^(?!.*/(test_[^/]*|conftest)\.py$).*\.py$' mypy --no-error-summary
  check '(?<!_test)\.cc$' tidy_cpp
  check '_test\.cc$' tidy_cpp
  check '(?<!_test)\.cc$' gcc13_syntax
  check '_test\.cc$' gcc13_syntax
  check '\.cu$' tidy_cuda
  return $failed
}
