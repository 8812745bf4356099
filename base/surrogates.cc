#include "base/surrogates.h"

#include <charconv>
#include <cstdint>

namespace iskra {
namespace {

constexpr std::string_view kReplacement = R"(\ufffd)";
constexpr size_t kEscapeBytes = kReplacement.size();
constexpr int kHighHalf = 0xD800;
constexpr int kLowHalf = 0xDC00;

// Whether `text` begins with the escape of a surrogate of that `half`.
bool BeginsWithHalf(std::string_view text, int half) {
  if (text.size() < kEscapeBytes || !text.starts_with(R"(\u)")) return false;
  uint16_t unit = 0;
  std::from_chars(text.data() + 2, text.data() + kEscapeBytes, unit, 16);
  return (unit & 0xFC00) == half;
}

}  // namespace

std::optional<std::string> ReplaceLoneSurrogates(std::string_view json) {
  std::optional<std::string> mended;
  for (size_t at = json.find('\\'); at != std::string_view::npos; at = json.find('\\', at + 2)) {
    const bool high = BeginsWithHalf(json.substr(at), kHighHalf);
    if (high && BeginsWithHalf(json.substr(at + kEscapeBytes), kLowHalf)) {
      at += kEscapeBytes;
    } else if (high || BeginsWithHalf(json.substr(at), kLowHalf)) {
      if (!mended) mended = json;
      mended->replace(at, kEscapeBytes, kReplacement);
    }
  }
  return mended;
}

}  // namespace iskra
