// Encodes the text between added tokens: normalizes it, cuts it into words and merges each word.
#pragma once

#include <bitset>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "loader/tokenizer/merger.h"
#include "loader/tokenizer/tokenizer_spec.h"
#include "loader/tokenizer/vocabulary.h"
#include "loader/tokenizer/word_splitter.h"

namespace iskra {

class TextEncoder {
 public:
  // The tokens of one whole text so far, and what speeds up the rest of it.
  struct Output {
    std::vector<int32_t> tokens;
    absl::flat_hash_map<std::string, std::pair<uint32_t, uint32_t>>
        words;  // Where in `tokens` each first was.
    Merger::Scratch scratch;
  };

  TextEncoder(const TokenizerSpec& spec, const Vocabulary& vocabulary, Merger merger);

  // `is_first`: nothing comes before `text`.
  void Append(std::string_view text, bool is_first, Output& output) const;

 private:
  std::string Normalize(std::string_view text, bool is_first) const;
  void AppendPiece(std::string_view piece, Output& output) const;
  void AppendWord(std::string_view word, Output& output) const;

  Alphabet alphabet_;
  bool nfc_;
  SpacePrefix space_prefix_;
  WordSplitter splitter_;
  std::bitset<256> ends_words_;  // The bytes after which a space starts a new word.
  Merger merger_;
};

}  // namespace iskra
