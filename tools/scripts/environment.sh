# Finds or installs the toolchain, CUDA and the Python packages. Sourced by tools/dev.
# shellcheck shell=bash disable=SC2034,SC2154

ISKRA_ENV=$(realpath -m "${ISKRA_ENV:-${XDG_CACHE_HOME:-$HOME/.cache}/iskra/env}")
export ISKRA_ENV

# The target of the build, which is this machine unless set_up_aarch64 changes these.
target=${ISKRA_TARGET:-$(uname -m)}
libraries=$ISKRA_ENV
tool_prefix=$ISKRA_ENV/bin/
compiler=
nvcc_host_compiler=
emulator=()
bazel_startup=()
bazel_flags=()
cuda_archs=
build_is_set_up=

say() { echo "tools/dev: $*" >&2; }

die() {
  say "$@"
  exit 1
}

# Sets $scratch to a folder that goes when the script ends.
make_scratch() {
  scratch=$(mktemp -d)
  trap 'rm -rf "$scratch"' EXIT
}

# Sets $conda to a program that installs conda-forge packages.
find_conda() {
  conda=$(command -v micromamba || command -v mamba || command -v conda) && return
  conda=$ISKRA_ENV-micromamba/micromamba
  export MAMBA_ROOT_PREFIX=$ISKRA_ENV-micromamba
  [[ -x $conda ]] && return
  local url
  url=https://github.com/mamba-org/micromamba-releases/releases/download/2.3.3-0
  url+=/micromamba-linux-$(uname -m | sed s/x86_64/64/)
  say "downloading $url"
  curl -fsSL --retry 3 --create-dirs -o "$conda.part" "$url" ||
    die "cannot download micromamba: install curl, or put micromamba, mamba or conda on PATH"
  chmod +x "$conda.part"
  mv "$conda.part" "$conda"
}

# install_packages LIST PREFIX: a copy of LIST in PREFIX records a finished installation.
install_packages() {
  local list=$1 prefix=$2 packages output
  cmp -s "$list" "$prefix/${list##*/}" && return
  find_conda
  # Bazel does not track the compilers or the libraries, so what it built with the old ones has to go.
  if [[ -d $prefix/conda-meta && $prefix =~ ^"$libraries"(-gcc13|-cross)?$ ]]; then bazel clean --expunge; fi
  say "installing ${list#"$root"/} into $prefix"
  # The three programs agree on this command line, and not on how they read the file.
  mapfile -t packages < <(awk '/^[a-z]/ { key = $1 } key == "dependencies:" && $1 == "-" { print $2 }' "$list")
  output=$("$conda" create -y -p "$prefix" --override-channels -c conda-forge "${packages[@]}" 2>&1) ||
    die "the installation failed:"$'\n'"$(tail -n 30 <<<"$output")"
  cp "$list" "$prefix/"
}

set_up_toolchain() {
  [[ $(uname -s) == Linux ]] || die "iskra builds on Linux only"
  install_packages "$root/tools/bazel.yml" "$ISKRA_ENV-bazel"
  install_packages "$root/environment.yml" "$ISKRA_ENV"
  PATH=$ISKRA_ENV/bin:$PATH
}

# install_python_packages LIST: a copy of LIST in the environment records a finished installation.
install_python_packages() {
  cmp -s "$1" "$ISKRA_ENV/${1##*/}" && return
  say "installing ${1#"$root"/}"
  python -m pip install -q --root-user-action=ignore -r "$1" >&2
  cp "$1" "$ISKRA_ENV/"
}

# What lint and the tests need.
set_up_checks() {
  set_up_toolchain
  export PYTHONNOUSERSITE=1
  install_python_packages "$root/tests/requirements.txt"
  install_packages "$root/tools/checks.yml" "$ISKRA_ENV-checks"
  PATH=$ISKRA_ENV/bin:$ISKRA_ENV-checks/bin:$PATH
}

set_up_clang() { install_packages "$root/tools/clang.yml" "$ISKRA_ENV-clang"; }

set_up_gcc13() { install_packages "$root/tools/gcc13.yml" "$ISKRA_ENV-gcc13"; }

# Prints the architectures of this machine's GPUs. From sm_90 on, the suffix unlocks a chip's own instructions.
gpu_archs() {
  { nvidia-smi --query-gpu=compute_cap --format=csv,noheader 2>/dev/null || true; } |
    awk '/^[0-9]+\.[0-9]$/ && $1 >= 8 { print $1 * 10 ($1 >= 9 ? "a" : "") }' | sort -u | paste -sd,
}

# Whether the folder holds CUDA 12.8 or later, with a static runtime and a compiler for all of $cuda_archs.
is_usable_cuda() {
  local known arch
  known=$("$1/bin/nvcc" --list-gpu-arch 2>/dev/null) || return 1
  # 12.8 was the first to know sm_120.
  for arch in 120 ${cuda_archs//,/ }; do
    grep -qx "compute_${arch%[af]}" <<<"$known" || return 1
  done
  [[ -f $1/lib64/libcudart_static.a ]] || compgen -G "$1/targets/*/lib/libcudart_static.a" >/dev/null
}

set_up_cuda() {
  cuda_archs=${ISKRA_CUDA_ARCHS:-$(gpu_archs)}
  cuda_archs=${cuda_archs:-121a}
  [[ $cuda_archs =~ ^[0-9]+[af]?(,[0-9]+[af]?)*$ ]] ||
    die "ISKRA_CUDA_ARCHS is '$cuda_archs', not a list such as 80,90a,121a"

  bazel_flags+=(--cuda_archs="$cuda_archs")
  set_up_gcc13
  nvcc_host_compiler=$ISKRA_ENV-gcc13/bin/g++

  local nvcc folder
  nvcc=$(realpath "$(command -v nvcc)" 2>/dev/null || true)
  for folder in "${CUDA_HOME:-}" "${nvcc%/bin/nvcc}" /usr/local/cuda; do
    if [[ -n $folder ]] && is_usable_cuda "$folder"; then
      CUDA_HOME=$(realpath -s "$folder")
      export CUDA_HOME
      return
    fi
    [[ -z $folder || $folder != "${CUDA_HOME:-}" ]] ||
      say "passing over CUDA_HOME: $folder is not CUDA 12.8 or later with support for $cuda_archs"
  done
  export CUDA_HOME=$ISKRA_ENV-cuda
  install_packages "$root/tools/cuda.yml" "$CUDA_HOME"
  is_usable_cuda "$CUDA_HOME" || die "the CUDA Toolkit of tools/cuda.yml cannot build for $cuda_archs"
}

cuda_include() {
  dirname "$(find -L "$CUDA_HOME"/{targets/"$(uname -m)"-linux,targets,include} -name cuda_runtime.h -print -quit 2>/dev/null)"
}

set_up_httplib() {
  CONDA_SUBDIR=linux-64 install_packages "$root/tools/httplib.yml" "$ISKRA_ENV-httplib"
  ln -sf "$ISKRA_ENV-httplib/include/httplib.h" "$libraries/include/"
}

# set_up_build [cpu]: with `cpu`, builds leave the CUDA device out.
set_up_build() {
  [[ -z $build_is_set_up ]] || return 0
  build_is_set_up=1
  set_up_toolchain
  if [[ ${1:-} == cpu ]]; then bazel_flags+=(--config=cpu); else set_up_cuda; fi
  case "$(uname -m) $target" in
    "$target $target") ;;
    "x86_64 aarch64") set_up_aarch64 ;;
    *) die "ISKRA_TARGET is '$target': the only cross-compilation is from x86_64 for aarch64" ;;
  esac
  set_up_httplib
  set_up_xgrammar
  set_up_web_libraries
}

# conda-forge's Bazel works only with this output root, and its own wrapper splits arguments at spaces.
bazel() (
  cd "$root" || exit
  case ${1:-} in
    build | test | run | aquery | cquery) set -- "$1" "${bazel_flags[@]}" "${@:2}" ;;
  esac
  local prefix=$ISKRA_ENV-bazel
  local program=("$prefix/bin/bazel-real" --output_user_root="$prefix/share/bazel" "${bazel_startup[@]}")
  export JAVA_HOME=$prefix/lib/jvm NVCC_CCBIN=$nvcc_host_compiler ISKRA_XGRAMMAR=$ISKRA_ENV-xgrammar/source.tar
  export ISKRA_WEB_LIBRARIES=$ISKRA_ENV-web/files.tar
  CC=${compiler:-${tool_prefix}gcc} ISKRA_ENV=$libraries exec "${program[@]}" "$@"
)
