#include "loader/tokenizer/text_encoder.h"

#include "absl/strings/str_replace.h"
#include "loader/tokenizer/spelling.h"
#include "loader/tokenizer/unicode.h"

namespace iskra {
namespace {

// These bound the memory for remembered words at about 10 MB.
constexpr size_t kMaxRememberedWords = 50'000;
constexpr size_t kMaxRememberedBytes = 128;

// SentencePiece merges over a whole text. No merge crosses from a byte to a space unless some token has the
// two side by side, so cutting at the other spaces gives the same tokens from short words that repeat.
std::bitset<256> BytesThatEndWords(const TokenizerSpec& spec, const Vocabulary& vocabulary) {
  const bool drops_or_fuses = vocabulary.Find(" ") == kNoToken || vocabulary.ByteToken('\0') == kNoToken;
  if (!spec.patterns.empty() || spec.whole_words || drops_or_fuses) return {};
  std::bitset<256> ends_words = ~std::bitset<256>();
  for (int32_t token = 0; token < vocabulary.size(); ++token) {
    if (!vocabulary.IsFindable(token)) continue;
    const std::string_view bytes = vocabulary.bytes(token);
    for (size_t at = bytes.find(' ', 1); at != std::string_view::npos; at = bytes.find(' ', at + 1))
      ends_words.reset(static_cast<uint8_t>(bytes[at - 1]));
  }
  return ends_words;
}

}  // namespace

TextEncoder::TextEncoder(const TokenizerSpec& spec, const Vocabulary& vocabulary, Merger merger)
    : alphabet_(spec.alphabet),
      nfc_(spec.nfc),
      space_prefix_(spec.space_prefix),
      splitter_(spec.patterns),
      ends_words_(BytesThatEndWords(spec, vocabulary)),
      merger_(std::move(merger)) {}

void TextEncoder::Append(std::string_view text, bool is_first, Output& output) const {
  if (text.empty()) return;
  splitter_.Split(Normalize(text, is_first), [&](std::string_view word) { AppendPiece(word, output); });
}

void TextEncoder::AppendPiece(std::string_view piece, Output& output) const {
  size_t begin = 0;
  for (size_t at = piece.find(' ', 1); at != std::string_view::npos; at = piece.find(' ', at + 1)) {
    if (!ends_words_[static_cast<uint8_t>(piece[at - 1])]) continue;
    AppendWord(piece.substr(begin, at - begin), output);
    begin = at;
  }
  AppendWord(piece.substr(begin), output);
}

std::string TextEncoder::Normalize(std::string_view text, bool is_first) const {
  std::string normal = nfc_ ? ToNfc(text) : std::string(text);
  if (alphabet_ == Alphabet::kCharacters) absl::StrReplaceAll({{kMetaspace, " "}}, &normal);
  const bool wanted = space_prefix_ == SpacePrefix::kWhereMissing ||
                      (space_prefix_ == SpacePrefix::kFirstIfMissing && is_first);
  if (space_prefix_ == SpacePrefix::kAlways || (wanted && !normal.starts_with(' '))) normal.insert(0, " ");
  return normal;
}

void TextEncoder::AppendWord(std::string_view word, Output& output) const {
  std::vector<int32_t>& tokens = output.tokens;
  if (word.size() == 1 || word.size() > kMaxRememberedBytes)
    return merger_.Encode(word, output.scratch, tokens);
  if (const auto seen = output.words.find(word); seen != output.words.end()) {
    for (uint32_t at = seen->second.first; at < seen->second.second; ++at) tokens.push_back(tokens[at]);
    return;
  }
  const size_t begin = tokens.size();
  merger_.Encode(word, output.scratch, tokens);
  if (output.words.size() < kMaxRememberedWords) output.words.try_emplace(word, begin, tokens.size());
}

}  // namespace iskra
