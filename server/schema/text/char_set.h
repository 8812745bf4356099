// Sets of Unicode code points.
#pragma once

#include <compare>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace iskra::schema {

inline constexpr char32_t kLastChar = 0x10FFFF;

class CharSet {
 public:
  using Range = std::pair<char32_t, char32_t>;  // The first and the last.

  CharSet() = default;
  CharSet(std::initializer_list<Range> ranges) : CharSet(std::vector(ranges)) {}
  explicit CharSet(std::vector<Range> ranges);

  // What a class such as "[\p{L}_]" matches in PCRE2, or nothing if it does not compile. Takes some 10 ms.
  static std::optional<CharSet> FromPcre(const std::string& source);

  CharSet operator|(const CharSet& other) const;
  CharSet operator~() const;
  CharSet operator&(const CharSet& other) const { return ~(~*this | ~other); }
  auto operator<=>(const CharSet&) const = default;

  bool contains(char32_t c) const;
  const std::vector<Range>& ranges() const { return ranges_; }

 private:
  std::vector<Range> ranges_;  // In order, with gaps between them.
};

// The bytes must be UTF-8.
std::u32string CodePoints(std::string_view bytes);
std::string Utf8(std::u32string_view text);

}  // namespace iskra::schema
