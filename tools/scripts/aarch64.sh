# Cross-compilation from x86-64 for the DGX Spark's Arm CPU. Sourced by tools/dev.
# shellcheck shell=bash disable=SC2034,SC2154

# Points the variables that describe the target (see environment.sh) at Arm.
set_up_aarch64() {
  local tools=$ISKRA_ENV-cross
  libraries=$ISKRA_ENV-aarch64
  tool_prefix=$tools/bin/aarch64-conda-linux-gnu-
  nvcc_host_compiler=${tool_prefix}g++
  emulator=("$tools/bin/qemu-execve-aarch64" -L "$tools/aarch64-conda-linux-gnu/sysroot")
  bazel_startup=(--output_base="$libraries-bazel")
  bazel_flags+=(--run_under="${emulator[*]}" --test_timeout=14400 --experimental_convenience_symlinks=ignore)
  install_packages "$root/tools/aarch64/tools.yml" "$tools"
  CONDA_SUBDIR=linux-aarch64 install_packages "$root/tools/aarch64/libraries.yml" "$libraries"
  install_arm_gtest
  install_arm_cuda
  CUDA_HOME=$libraries-cuda
}

# Only the tests need it, so a machine without the sources can still build and package.
install_arm_gtest() (
  local sources=/usr/src/googletest part
  [[ -d $sources && ! -f $libraries/lib/libgmock_main.a ]] || return 0
  say "compiling $sources into $libraries"
  make_scratch
  cp -r "$sources"/google{test,mock}/include "$libraries/"
  for part in googletest/src/gtest-all googlemock/src/gmock-all googlemock/src/gmock_main; do
    "${tool_prefix}g++" -c -std=c++23 -w -fPIC -I"$libraries/include" -I"$sources/${part%%/*}" \
      "$sources/$part.cc" -o "$scratch/part.o"
    "${tool_prefix}ar" rcs "$libraries/lib/lib$(basename "$part" -all).a" "$scratch/part.o"
  done
)

# A toolkit of this machine's nvcc and headers, and the Arm runtime.
install_arm_cuda() (
  local pin=$root/tools/aarch64/cudart.txt prefix=$libraries-cuda
  mkdir -p "$prefix"/{bin,lib64}
  ln -sfn "$(cuda_include)" "$prefix/include"
  printf '#!/bin/sh\nexec "%s/bin/nvcc" --target-directory x86_64-linux "$@"\n' "$CUDA_HOME" >"$prefix/bin/nvcc"
  chmod +x "$prefix/bin/nvcc"
  cmp -s "$pin" "$prefix/cudart.txt" && return
  make_scratch
  python -m pip install -q --root-user-action=ignore --no-deps --platform manylinux2014_aarch64 \
    --target "$scratch" -r "$pin" >&2
  cp "$scratch/nvidia/cu13/lib/libcudart_static.a" "$prefix/lib64/"
  cp "$scratch"/*.dist-info/licenses/License.txt "$prefix/LICENSE"
  cp "$pin" "$prefix/"
)
