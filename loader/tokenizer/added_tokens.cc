#include "loader/tokenizer/added_tokens.h"

#include <algorithm>

#include "loader/tokenizer/unicode.h"

namespace iskra {

AddedTokens::AddedTokens(const TokenizerSpec& spec, const Vocabulary& vocabulary) {
  for (int32_t token = 0; token < vocabulary.size(); ++token) {
    const TokenKind kind = vocabulary.kind(token);
    if (kind != TokenKind::kAdded && kind != TokenKind::kMarker && kind != TokenKind::kControl) continue;
    const TokenSpec& declared = spec.tokens[token];
    first_bytes_.set(static_cast<uint8_t>(declared.text.front()));
    uint32_t node = 0;
    for (const char byte : declared.text) {
      const auto [child, is_new] = children_.try_emplace({node, byte}, nodes_.size());
      if (is_new) nodes_.emplace_back();
      node = child->second;
    }
    nodes_[node] = {token, kind, declared.strips_left, declared.strips_right};
  }
}

AddedTokens::Prefix AddedTokens::LongestPrefix(std::string_view text, bool parse_control,
                                               size_t trusted_bytes) const {
  Prefix longest;
  uint32_t index = 0;
  for (size_t bytes = 1; bytes <= text.size(); ++bytes) {
    const auto child = children_.find({index, text[bytes - 1]});
    if (child == children_.end()) break;
    index = child->second;
    const Node& node = nodes_[index];
    const bool steers =
        node.kind == TokenKind::kMarker || (node.kind == TokenKind::kControl && parse_control);
    if (node.kind == TokenKind::kAdded || (steers && bytes <= trusted_bytes)) longest = {node, bytes};
  }
  return longest;
}

std::vector<AddedMatch> AddedTokens::Find(std::string_view text, bool parse_control,
                                          std::span<const ByteRange> user_ranges) const {
  std::vector<AddedMatch> matches;
  auto user = user_ranges.begin();
  for (size_t at = 0; at < text.size(); ++at) {
    if (!first_bytes_[static_cast<uint8_t>(text[at])]) continue;
    while (user != user_ranges.end() && user->end <= std::max(at, user->begin)) ++user;
    const size_t trusted_end = user == user_ranges.end() ? text.size() : std::max(at, user->begin);
    const auto [node, bytes] = LongestPrefix(text.substr(at), parse_control, trusted_end - at);
    if (bytes == 0) continue;

    ByteRange range = {at, at + bytes};
    const size_t gap = matches.empty() ? 0 : matches.back().range.end;
    if (node.strips_left) range.begin -= TrailingSpaceBytes(text.substr(gap, at - gap));
    if (node.strips_right) range.end += LeadingSpaceBytes(text.substr(range.end));
    matches.push_back({node.token, range});
    at = range.end - 1;
  }
  return matches;
}

}  // namespace iskra
