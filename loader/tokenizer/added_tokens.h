// Finds the tokens that are known by their spelling: added tokens, markers and control tokens.
#pragma once

#include <bitset>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "loader/tokenizer/prompt_text.h"
#include "loader/tokenizer/tokenizer_spec.h"
#include "loader/tokenizer/vocabulary.h"

namespace iskra {

struct AddedMatch {
  int32_t token = kNoToken;
  ByteRange range;  // With any white space that the token swallows.
};

class AddedTokens {
 public:
  AddedTokens(const TokenizerSpec& spec, const Vocabulary& vocabulary);

  // From left to right, the longest allowed token at each place. Control tokens are allowed only with
  // `parse_control`, and neither they nor markers may overlap one of `user_ranges`.
  std::vector<AddedMatch> Find(std::string_view text, bool parse_control,
                               std::span<const ByteRange> user_ranges) const;

 private:
  struct Node {
    int32_t token = kNoToken;
    TokenKind kind = TokenKind::kUnused;
    bool strips_left = false;
    bool strips_right = false;
  };
  struct Prefix {
    Node node;
    size_t bytes = 0;
  };

  // The first `trusted_bytes` of `text` are not a user's.
  Prefix LongestPrefix(std::string_view text, bool parse_control, size_t trusted_bytes) const;

  std::vector<Node> nodes_ = {Node{}};  // A trie, with its root first.
  absl::flat_hash_map<std::pair<uint32_t, char>, uint32_t> children_;
  std::bitset<256> first_bytes_;
};

}  // namespace iskra
