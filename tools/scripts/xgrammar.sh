# Downloads xgrammar's source package, which Bazel patches and compiles. Sourced by tools/dev.
# shellcheck shell=bash disable=SC2154

# A copy of the pin in the prefix records a finished installation.
set_up_xgrammar() (
  local pin=$root/tools/xgrammar.txt prefix=$ISKRA_ENV-xgrammar
  cmp -s "$pin" "$prefix/xgrammar.txt" && return
  say "installing ${pin#"$root"/} into $prefix"
  make_scratch
  python -m pip download -q --no-deps --require-hashes -r "$pin" -d "$scratch" >&2
  rm -rf "$prefix"
  mkdir -p "$prefix/licenses"
  cd "$prefix" || exit
  tar -xzf "$scratch"/xgrammar-*.tar.gz --strip-components=1 -C "$scratch"
  tar -cf source.tar -C "$scratch" cpp include 3rdparty/{picojson,dlpack/include}
  cp "$scratch"/{LICENSE,NOTICE} licenses/
  cp "$scratch/3rdparty/dlpack/LICENSE" licenses/LICENSE.dlpack
  sed '/\*\//q' "$scratch/3rdparty/picojson/picojson.h" >licenses/LICENSE.picojson
  cp "$pin" .
)
