#!/usr/bin/env bash
# embed.sh FILES: prints the definition of WebFiles().
set -euo pipefail

echo '#include "server/web/web_files.h"'
echo 'using std::string_view_literals::operator""sv;'
echo 'std::span<const iskra::WebFile> iskra::WebFiles() { static constexpr WebFile kFiles[] = {'
for file; do
  # A file's name is what follows the page's folder, or the libraries'.
  name=${file#server/web/page/}
  printf '{"%s", "\\"%.16s\\"",\n' "${name#*/files/}" "$(sha256sum <"$file")"
  od -An -v -tx1 -w64 "$file" | sed 's/ /\\x/g; s/.*/"&"/'
  echo '""sv},'
done
echo '}; return kFiles; }'
