#include "server/grammar/token_trie.h"

#include <algorithm>

namespace iskra {

TokenTrie::TokenTrie(std::span<const Token> tokens) {
  std::vector<size_t> path;  // The last token's nodes.
  const auto cut_path = [&](size_t length) {
    for (; path.size() > length; path.pop_back()) nodes_[path.back()].end = nodes_.size();
  };
  std::string_view last;
  for (const auto& [bytes, id] : tokens) {
    cut_path(std::ranges::mismatch(bytes, last).in1 - bytes.begin());
    if (bytes == last) nodes_.push_back({.repeats = true});
    for (uint32_t depth = path.size(); depth < bytes.size(); ++depth) {
      path.push_back(nodes_.size());
      nodes_.push_back({.depth = depth, .byte = static_cast<uint8_t>(bytes[depth])});
    }
    nodes_.back().token = id;
    longest_ = std::max(longest_, static_cast<int>(bytes.size()));
    last = bytes;
  }
  cut_path(0);
}

}  // namespace iskra
