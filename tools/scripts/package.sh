# `tools/dev package`. Sourced by tools/dev.
# shellcheck shell=bash disable=SC2154

# bundle_libraries FILE FOLDER: copies what FILE needs of the environment's shared libraries, and what they need.
bundle_libraries() {
  local name
  for name in $(patchelf --print-needed "$1"); do
    [[ -f $libraries/lib/$name && ! -f $2/$name ]] || continue
    install -D -t "$2" "$libraries/lib/$name"
    bundle_libraries "$2/$name" "$2"
  done
}

# Prints the folder into which conda unpacked the package of this record; its licences are there.
unpacked_package() { sed -n 's/.*"extracted_package_dir": "\(.*\)".*/\1/p' "$1"; }

# copy_licences PREFIX FILE FOLDER: those of the package that installed PREFIX/FILE.
copy_licences() {
  local record name texts
  record=$(grep -l "\"$2\"" "$1"/conda-meta/*.json)
  name=$(basename "${record%-*-*}")
  mapfile -t texts < <(
    compgen -G "$(unpacked_package "$record")/info/licenses/*" || true
    grep -Eio '"share/[^"]*licen[cs]e[^"]*"' "$record" | sort -u | sed "s|^\"|$1/|; s|\"$||"
  )
  ((${#texts[@]})) || die "conda's package cache no longer holds the licence of $name: delete $1, and try again"
  mkdir -p "$3/$name"
  printf '%s\n' "${texts[@]}" | xargs -d '\n' -I TEXT cp -rL TEXT "$3/$name"
}

# NVIDIA's installers each put the licence somewhere else, and some leave it out.
copy_cuda_licence() {
  local text
  mkdir -p "$1"
  echo "The CUDA runtime is linked into iskra under https://docs.nvidia.com/cuda/eula/" >"$1/NOTICE"
  for text in "$CUDA_HOME"/{EULA.txt,LICENSE,dist-info/nvidia_cuda_runtime-*/licenses/*} \
    /usr/share/doc/cuda-cudart-[0-9]*/copyright; do
    if [[ -f $text ]]; then cp "$text" "$1/LICENSE" && return; fi
  done
}

# bundle_licences FOLDER: for the libraries in FOLDER/lib, and for those compiled into the binary.
bundle_licences() {
  local folder=$1/licenses library binutils=("$ISKRA_ENV"/conda-meta/binutils_impl_*.json)
  for library in $(find "$1/lib" -type f -printf 'lib/%f\n' | sort | awk '!/libabsl_/ || !abseil++'); do
    copy_licences "$libraries" "$library" "$folder"
  done
  copy_licences "$libraries" include/nlohmann/json.hpp "$folder"
  copy_licences "$ISKRA_ENV-httplib" include/httplib.h "$folder"
  install -D -m 644 -t "$folder/xgrammar" "$ISKRA_ENV"-xgrammar/licenses/*
  cp -r "$ISKRA_ENV"-web/licenses/* "$folder"
  # GCC's packages hold only their exception to this licence.
  for library in libgcc libstdcxx; do
    cp "$(unpacked_package "${binutils[0]}")/info/licenses/COPYING3" "$folder/$library/"
  done
  copy_cuda_licence "$folder/cuda"
}

# package [FOLDER]: the result needs glibc and, for a GPU, its driver.
package() {
  local destination bin=${ISKRA_BIN:-} version name
  destination=$(realpath -m "${1:-$root/dist}")
  set_up_build
  if [[ -z $bin ]]; then
    build
    bin=$(bazel info bazel-bin)
  fi
  version=$(grep -Eo '[0-9]+\.[0-9]+\.[0-9]+' "$root/server/settings/version.h")
  name=iskra-$version-linux-$target-sm${cuda_archs//,/-sm}
  make_scratch
  local folder=$scratch/$name

  install -D "$bin/server/iskra" "$folder/bin/iskra"
  bundle_libraries "$folder/bin/iskra" "$folder/lib"
  "${tool_prefix}strip" --strip-unneeded "$folder/bin/iskra" "$folder"/lib/*
  # The libraries already look beside themselves.
  # shellcheck disable=SC2016  # $ORIGIN is for the dynamic linker.
  patchelf --force-rpath --set-rpath '$ORIGIN/../lib' "$folder/bin/iskra"
  bundle_licences "$folder"
  find "$root" -maxdepth 1 \( -name '*.md' -o -name 'LICENSE*' -o -name docs -o -name configs \) \
    -exec cp -r -t "$folder" {} +
  env -i "${emulator[@]}" "$folder/bin/iskra" --version >/dev/null

  mkdir -p "$destination"
  tar -czf "$destination/$name.tar.gz" --owner=0 --group=0 --mode=go+rX --sort=name -C "$scratch" "$name"
  echo "$destination/$name.tar.gz"
}
