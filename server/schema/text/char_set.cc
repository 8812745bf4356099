#include "server/schema/text/char_set.h"

#include <pcre2.h>
#include <utf8proc.h>

#include <algorithm>
#include <memory>

namespace iskra::schema {
namespace {

// In order, and without the surrogates.
std::string AllCharacters() {
  std::string text(size_t{4} * (kLastChar + 1), '\0');
  auto* const begin = reinterpret_cast<uint8_t*>(text.data());
  uint8_t* end = begin;
  for (char32_t c = 0; c <= kLastChar; c = c == 0xD7FF ? 0xE000 : c + 1) end += utf8proc_encode_char(c, end);
  text.resize(end - begin);
  return text;
}

}  // namespace

CharSet::CharSet(std::vector<Range> ranges) {
  std::ranges::sort(ranges);
  for (const auto& [first, last] : ranges) {
    if (ranges_.empty() || first > ranges_.back().second + 1) ranges_.emplace_back(first, last);
    ranges_.back().second = std::max(ranges_.back().second, last);
  }
}

std::optional<CharSet> CharSet::FromPcre(const std::string& source) {
  static const std::string kAll = AllCharacters();
  const std::string run = source + "++";
  int error = 0;
  size_t at = 0;
  const std::unique_ptr<pcre2_code, decltype(&pcre2_code_free)> code(
      pcre2_compile(reinterpret_cast<PCRE2_SPTR>(run.data()), run.size(), PCRE2_UTF, &error, &at, nullptr),
      pcre2_code_free);
  if (code == nullptr) return std::nullopt;
  pcre2_jit_compile(code.get(), PCRE2_JIT_COMPLETE);
  const std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> match(
      pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  const size_t* const found = pcre2_get_ovector_pointer(match.get());
  const auto character_at = [](size_t position) {
    while ((kAll[position] & 0xC0) == 0x80) --position;
    return CodePoints(std::string_view(kAll).substr(position, 4))[0];
  };
  std::vector<Range> ranges;
  for (at = 0; pcre2_match(code.get(), reinterpret_cast<PCRE2_SPTR>(kAll.data()), kAll.size(), at,
                           PCRE2_NO_UTF_CHECK, match.get(), nullptr) >= 0;
       at = found[1]) {
    ranges.emplace_back(character_at(found[0]), character_at(found[1] - 1));
  }
  return CharSet(std::move(ranges));
}

CharSet CharSet::operator|(const CharSet& other) const {
  std::vector<Range> both = ranges_;
  both.insert(both.end(), other.ranges_.begin(), other.ranges_.end());
  return CharSet(std::move(both));
}

CharSet CharSet::operator~() const {
  CharSet gaps;
  char32_t next = 0;
  for (const auto& [first, last] : ranges_) {
    if (first > next) gaps.ranges_.emplace_back(next, first - 1);
    next = last + 1;
  }
  if (next <= kLastChar) gaps.ranges_.emplace_back(next, kLastChar);
  return gaps;
}

bool CharSet::contains(char32_t c) const {
  const auto range = std::ranges::lower_bound(ranges_, c, {}, &Range::second);
  return range != ranges_.end() && range->first <= c;
}

std::u32string CodePoints(std::string_view bytes) {
  std::u32string text;
  int32_t c = 0;
  for (ssize_t length = 0;
       (length = utf8proc_iterate(reinterpret_cast<const uint8_t*>(bytes.data()), std::ssize(bytes), &c)) > 0;
       bytes.remove_prefix(length)) {
    text += static_cast<char32_t>(c);
  }
  return text;
}

std::string Utf8(std::u32string_view text) {
  std::string bytes;
  uint8_t buffer[4];
  for (const char32_t c : text) bytes.append(buffer, buffer + utf8proc_encode_char(c, buffer));
  return bytes;
}

}  // namespace iskra::schema
