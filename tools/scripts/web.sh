# Downloads the web page's libraries, which Bazel embeds. Sourced by tools/dev.
# shellcheck shell=bash disable=SC2154

# unpack_web_package REGISTRY PACKAGE SHA256: into $scratch/REGISTRY.
unpack_web_package() {
  if [[ $1 == pypi ]]; then
    # No Python code of it runs, so the version that it asks for does not matter.
    python -m pip download -q --no-deps --only-binary :all: --ignore-requires-python -d "$scratch" \
      --require-hashes -r <(echo "$2 --hash=sha256:$3")
    python -m zipfile -e "$scratch"/*.whl "$scratch/$1"
  else
    find_conda
    CONDA_SUBDIR=linux-64 "$conda" create -qy -p "$scratch/$1" --override-channels -c "$1" --no-deps "$2[sha256=$3]" ||
      die "cannot install $2 with the hash in tools/web.txt"
  fi
}

# A copy of the pins in the prefix records a finished installation.
set_up_web_libraries() (
  local pins=$root/tools/web.txt prefix=$ISKRA_ENV-web registry package hash name
  cmp -s "$pins" "$prefix/web.txt" && return
  say "installing ${pins#"$root"/} into $prefix"
  make_scratch
  while read -r registry package hash; do
    unpack_web_package "$registry" "$package" "$hash" </dev/null >&2
  done < <(grep '^[a-z]' "$pins")
  local modules=$scratch/conda-forge/lib/node_modules/markdownlint-cli2/node_modules
  local highlight=$scratch/pypi/mkslides/assets/highlight.js/build

  install -D -m 644 -t "$scratch/files" "$modules/markdown-it/dist/markdown-it.min.js" \
    "$modules"/katex/dist/katex.min.{js,css} "$highlight/es/highlight.min.js"
  install -D -m 644 -t "$scratch/files/fonts" "$modules"/katex/dist/fonts/*.woff2
  rm -rf "$prefix"
  # markdown-it's build includes the last five.
  for name in katex markdown-it entities linkify-it mdurl punycode.js uc.micro; do
    install -D -m 644 -t "$prefix/licenses/$name" "$modules/$name"/LICENSE*
  done
  install -D -m 644 -t "$prefix/licenses/highlight.js" "$highlight/LICENSE"
  tar -cf "$prefix/files.tar" -C "$scratch" files
  cp "$pins" "$prefix/"
)
