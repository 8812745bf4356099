// Reads a text that arrives in pieces, so that no decision depends on where the pieces are cut.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>

namespace iskra {

// The size of `text` without a last UTF-8 character that lacks some of its bytes.
size_t WholeCharacters(std::string_view text);

// A question that the text so far cannot answer starves the scanner: that question and all later ones get
// "no" until more text comes. So a caller that acts on a "no" must first see that starved() is false. A text
// that has ended answers every question.
class Scanner {
 public:
  void Append(std::string_view bytes);
  void End(bool at_end_token);

  // An empty marker is never seen.
  bool Sees(std::string_view marker);
  bool SeesAny(std::span<const std::string_view> markers);
  bool Take(std::string_view marker);
  bool TakeAny(std::span<const std::string_view> markers);
  bool TakeRepeated(std::string_view marker);  // With the whitespace after each.
  std::optional<char> Peek();
  std::optional<char> TakeByte();
  void SkipSpace();
  bool AtEnd();

  // Runs `read` on the next kHorizon bytes at most. If it starves or finds nothing, nothing has been taken.
  template <typename Read>
  auto Attempt(Read read) -> decltype(read()) {
    const size_t begin = position_;
    const size_t horizon = std::exchange(horizon_, std::min(horizon_, begin + kHorizon));
    auto result = read();
    horizon_ = horizon;
    if (starved_) result = {};
    if (result == decltype(result){}) position_ = begin;
    return result;
  }

  // Likewise, but never takes anything.
  template <typename Read>
  auto Foresee(Read read) -> decltype(read()) {
    const size_t begin = position_;
    auto result = Attempt(read);
    position_ = begin;
    return result;
  }

  // Goes back. While each reader that may go back far does so only if may_reread(), time stays linear.
  void Reread(size_t position);
  bool may_reread() const { return reread_ <= kMaxRereads * farthest_; }

  // Goes back within an attempt, or over text that will not be read a third time.
  void Seek(size_t position) { position_ = position; }

  // The position is then never inside a character.
  bool starved() const { return starved_; }
  size_t position() const { return position_; }

  // The model has ended the text, and not a limit.
  bool at_end_token() const { return at_end_token_; }

  // Valid until the next Append.
  std::string_view Slice(size_t begin, size_t end) const {
    return std::string_view(text_).substr(begin, end - begin);
  }
  std::string_view Since(size_t begin) const { return Slice(begin, position_); }

 private:
  static constexpr size_t kHorizon = 1024;
  static constexpr size_t kMaxRereads = 32;

  std::string text_;
  size_t visible_ = 0;
  size_t position_ = 0;
  size_t horizon_ = std::string::npos;
  size_t farthest_ = 0;
  size_t reread_ = 0;
  bool ended_ = false;
  bool at_end_token_ = false;
  bool starved_ = false;
};

// kCut: the text has ended first.
enum class ScanResult : uint8_t { kGoing, kDone, kCut, kFailed };

}  // namespace iskra
