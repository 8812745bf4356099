// Each token's bytes and kind, and the way back from bytes to a token.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/hash/hash.h"
#include "absl/status/statusor.h"
#include "loader/tokenizer/tokenizer_spec.h"

namespace iskra {

inline constexpr int32_t kNoToken = -1;

class Vocabulary {
 public:
  static absl::StatusOr<std::unique_ptr<const Vocabulary>> Create(const TokenizerSpec& spec);
  Vocabulary(const Vocabulary&) = delete;
  Vocabulary& operator=(const Vocabulary&) = delete;

  int32_t size() const { return static_cast<int32_t>(kinds_.size()); }
  bool Contains(int32_t token) const { return token >= 0 && token < size(); }
  TokenKind kind(int32_t token) const { return kinds_[token]; }
  std::string_view bytes(int32_t token) const {
    return {bytes_.data() + offsets_[token], offsets_[token + 1] - offsets_[token]};
  }

  // The normal token or added word with these bytes, or kNoToken. Merging finds tokens only here, so it never
  // makes a control token or a marker.
  int32_t Find(std::string_view bytes) const {
    if (bytes.size() <= kShortBytes) return short_[ShortIndex(bytes)];
    const auto found = normal_.find(bytes);
    return found == normal_.end() ? kNoToken : *found;
  }

  // The same, and quicker if the answer is `guess`.
  int32_t Find(std::string_view text, int32_t guess) const {
    return Contains(guess) && findable_[guess] && bytes(guess) == text ? guess : Find(text);
  }

  // Whether Find leads to this token.
  bool IsFindable(int32_t token) const { return findable_[token]; }

  // The token <0xNN>, or kNoToken.
  int32_t ByteToken(char byte) const { return byte_tokens_[static_cast<uint8_t>(byte)]; }

 private:
  // Hashes and compares tokens by their bytes.
  struct ByBytes {
    using is_transparent = void;
    const Vocabulary* vocabulary;

    std::string_view Bytes(int32_t token) const { return vocabulary->bytes(token); }
    static std::string_view Bytes(std::string_view bytes) { return bytes; }
    size_t operator()(auto key) const { return absl::HashOf(Bytes(key)); }
    bool operator()(auto a, auto b) const { return Bytes(a) == Bytes(b); }
  };

  // Most look-ups are this short. They index a table: a 1 bit, then the bytes.
  static constexpr size_t kShortBytes = 2;
  static size_t ShortIndex(std::string_view bytes) {
    size_t index = 1;
    for (const char byte : bytes) index = index << 8 | static_cast<uint8_t>(byte);
    return index;
  }

  Vocabulary() = default;
  absl::Status Append(const TokenizerSpec& spec, int32_t token);

  std::string bytes_;
  std::vector<uint32_t> offsets_ = {0};
  std::vector<TokenKind> kinds_;
  std::vector<bool> findable_;
  std::vector<int32_t> short_ = std::vector<int32_t>(size_t{2} << 8 * kShortBytes, kNoToken);
  // Ids alone take a sixth of the room of a map from views, and so mostly stay in the CPU's cache.
  absl::flat_hash_set<int32_t, ByBytes, ByBytes> normal_{0, ByBytes{this}, ByBytes{this}};
  std::array<int32_t, 256> byte_tokens_{};
};

}  // namespace iskra
