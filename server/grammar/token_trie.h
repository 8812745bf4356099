// Tokens by their bytes, so that one walk tries them all and reads a common beginning once.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

namespace iskra {

class TokenTrie {
 public:
  struct Token {
    std::string_view bytes;  // Not empty.
    int32_t id;
  };

  TokenTrie() = default;
  // The tokens must be in the order of their bytes.
  explicit TokenTrie(std::span<const Token> tokens);

  // `step(depth, byte)` says whether `byte` may follow the first `depth` bytes of its last calls. `found(id)`
  // gets each token whose bytes all may, in order.
  template <typename Step, typename Found>
  void Walk(Step step, Found found) const {
    for (size_t i = 0; i < nodes_.size();) {
      const Node& node = nodes_[i];
      const bool allowed = node.repeats || step(node.depth, node.byte);
      if (allowed && node.token >= 0) found(node.token);
      i = allowed ? i + 1 : node.end;
    }
  }

  int longest() const { return longest_; }
  size_t bytes() const { return nodes_.size() * sizeof(Node); }

 private:
  struct Node {
    uint32_t end = 0;  // Of its descendants, which follow it.
    int32_t token = -1;
    uint32_t depth : 23 = 0;
    uint32_t repeats : 1 = false;  // It is a further token with the bytes of its parent.
    uint32_t byte : 8 = 0;
  };

  std::vector<Node> nodes_;
  int longest_ = 0;
};

}  // namespace iskra
