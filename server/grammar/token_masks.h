// A model's tokens, and which of them may come next under rules.
#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "loader/tokenizer/tokenizer.h"
#include "server/grammar/token_trie.h"
#include "server/schema/rule_parser.h"

namespace iskra {

// Does nothing for a token beyond the mask.
void SetMaskBit(std::span<uint32_t> mask, int32_t token, bool allowed = true);

// Any number of threads may use it.
class TokenMasks {
 public:
  explicit TokenMasks(Tokenizer tokenizer);

  // Sets the bits of the tokens that may follow, and leaves the others. Work is reused only within a `scope`.
  void Allow(const schema::Stacks& stacks, uint64_t scope, std::span<uint32_t> mask) const;

 private:
  // Within a text nearly every token must be tried, but what surrounds the text matters to few.
  struct TextMask {
    std::vector<uint32_t> inside;  // The tokens that stay within it.
    TokenTrie leaving;             // Those that may end it.
  };

  std::shared_ptr<const TextMask> MaskOf(const schema::Text& text, schema::TextCursor cursor,
                                         uint64_t scope) const;
  TextMask FindMask(const schema::Text& text, schema::TextCursor cursor) const;

  Tokenizer tokenizer_;
  std::vector<TokenTrie::Token> tokens_;  // In the order of their bytes. The trie's ids are places here.
  TokenTrie trie_;

  mutable std::mutex mutex_;
  mutable absl::flat_hash_map<uint64_t, std::shared_ptr<const TextMask>> text_masks_;
  mutable size_t text_mask_bytes_ = 0;
};

}  // namespace iskra
