#include "loader/tokenizer/vocabulary.h"

#include <limits>
#include <optional>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "loader/files/file.h"
#include "loader/tokenizer/special_tokens.h"
#include "loader/tokenizer/spelling.h"

namespace iskra {
namespace {

// The search for added tokens may read this far ahead from every byte of a text.
constexpr size_t kMaxAddedBytes = 1024;

absl::Status TokenError(const TokenizerSpec& spec, int32_t token, std::string_view message) {
  return absl::InvalidArgumentError(absl::StrCat(spec.tokens_field, ": token ", token, ", ",
                                                 Quoted(spec.tokens[token].text), ", ", message));
}

}  // namespace

absl::StatusOr<std::unique_ptr<const Vocabulary>> Vocabulary::Create(const TokenizerSpec& spec) {
  size_t spelled_bytes = 0;
  for (const TokenSpec& token : spec.tokens) spelled_bytes += token.text.size();
  if (spelled_bytes == 0) return absl::InvalidArgumentError(absl::StrCat(spec.tokens_field, " is empty"));
  if (spelled_bytes + spec.tokens.size() > std::numeric_limits<int32_t>::max()) {
    return absl::InvalidArgumentError(absl::StrCat(spec.tokens_field, " is larger than 2 GiB"));
  }
  std::unique_ptr<Vocabulary> vocabulary(new Vocabulary);
  vocabulary->bytes_.reserve(spelled_bytes);
  vocabulary->normal_.reserve(spec.tokens.size());
  vocabulary->byte_tokens_.fill(kNoToken);
  vocabulary->kinds_ = KindsOfTokens(spec);
  for (int32_t token = 0; token < std::ssize(spec.tokens); ++token) {
    RETURN_IF_ERROR(vocabulary->Append(spec, token));
  }
  return vocabulary;
}

absl::Status Vocabulary::Append(const TokenizerSpec& spec, int32_t token) {
  const std::string_view text = spec.tokens[token].text;
  const TokenKind kind = kinds_[token];
  bool reachable = false;
  if (kind == TokenKind::kNormal) {
    reachable = AppendSpelledBytes(spec.alphabet, text, bytes_);
  } else if (kind == TokenKind::kByte) {
    const std::optional<uint8_t> byte = ParseByteToken(text);
    if (!byte) return TokenError(spec, token, "is a byte token but is not spelled like <0x41>");
    byte_tokens_[*byte] = token;
    bytes_.push_back(static_cast<char>(*byte));
  } else if (kind != TokenKind::kUnused) {
    if (text.size() > kMaxAddedBytes) {
      return TokenError(spec, token, absl::StrCat("is an added token of over ", kMaxAddedBytes, " bytes"));
    }
    // Gemma's runs of spaces are added words in SentencePiece's spelling, which only merging can make.
    if (kind == TokenKind::kAdded && spec.alphabet == Alphabet::kCharacters) {
      reachable = AppendSpelledBytes(spec.alphabet, text, bytes_);
    } else {
      bytes_ += text;
    }
  }
  offsets_.push_back(bytes_.size());
  findable_.push_back(reachable && normal_.insert(token).second);
  if (findable_.back() && bytes(token).size() <= kShortBytes) short_[ShortIndex(bytes(token))] = token;
  return absl::OkStatus();
}

}  // namespace iskra
