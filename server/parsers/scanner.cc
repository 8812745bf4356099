#include "server/parsers/scanner.h"

#include <algorithm>
#include <bit>

#include "absl/strings/ascii.h"

namespace iskra {

size_t WholeCharacters(std::string_view text) {
  for (size_t present = 1; present <= 3 && present <= text.size(); ++present) {
    const size_t length = std::countl_one(static_cast<uint8_t>(text[text.size() - present]));
    if (length != 1) return length > present ? text.size() - present : text.size();
  }
  return text.size();
}

void Scanner::Append(std::string_view bytes) {
  text_ += bytes;
  visible_ = WholeCharacters(text_);
  starved_ = false;
}

void Scanner::End(bool at_end_token) {
  visible_ = text_.size();
  ended_ = true;
  at_end_token_ = at_end_token;
  starved_ = false;
}

bool Scanner::Sees(std::string_view marker) {
  if (starved_ || marker.empty()) return false;
  if (position_ < visible_ && text_[position_] != marker.front()) return false;
  const std::string_view rest = Slice(position_, std::min(visible_, horizon_));
  if (rest.starts_with(marker)) return true;
  starved_ = !ended_ && visible_ < horizon_ && marker.starts_with(rest);
  return false;
}

bool Scanner::SeesAny(std::span<const std::string_view> markers) {
  return std::ranges::any_of(markers, [&](std::string_view marker) { return Sees(marker); });
}

bool Scanner::Take(std::string_view marker) {
  if (!Sees(marker)) return false;
  position_ += marker.size();
  return true;
}

bool Scanner::TakeAny(std::span<const std::string_view> markers) {
  return std::ranges::any_of(markers, [&](std::string_view marker) { return Take(marker); });
}

bool Scanner::TakeRepeated(std::string_view marker) {
  const size_t begin = position_;
  while (Take(marker)) SkipSpace();
  return position_ > begin;
}

std::optional<char> Scanner::Peek() {
  if (AtEnd() || starved_ || position_ == horizon_) return std::nullopt;
  return text_[position_];
}

std::optional<char> Scanner::TakeByte() {
  const std::optional<char> byte = Peek();
  if (byte) ++position_;
  return byte;
}

void Scanner::SkipSpace() {
  while (absl::ascii_isspace(Peek().value_or(0))) ++position_;
}

bool Scanner::AtEnd() {
  if (starved_ || position_ < visible_ || position_ == horizon_) return false;
  starved_ = !ended_;
  return ended_;
}

void Scanner::Reread(size_t position) {
  farthest_ = std::max(farthest_, position_);
  reread_ += position_ - position;
  position_ = position;
}

}  // namespace iskra
