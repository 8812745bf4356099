// The files of page/ and of its libraries, built into the binary.
#pragma once

#include <span>
#include <string_view>

namespace iskra {

struct WebFile {
  std::string_view name;
  std::string_view etag;
  std::string_view content;
};

std::span<const WebFile> WebFiles();

}  // namespace iskra
