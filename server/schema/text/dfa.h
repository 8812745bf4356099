// Deterministic finite automata over code points, which stand for sets of strings.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "server/schema/text/char_set.h"

namespace iskra::schema {

// Thrown for what an automaton cannot express, or only with too many states.
struct Inexpressible : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Immutable and cheap to copy. State 0 is the start, and every state leads to one that accepts.
class Dfa {
 public:
  static constexpr int kMaxStates = 1 << 16;

  struct Edge {
    char32_t first;
    char32_t last;
    int target;
  };
  struct State {
    std::vector<Edge> edges;  // In order.
    bool accepts = false;

    // Appends an edge.
    void Add(char32_t first, char32_t last, int target);
  };

  Dfa() : Dfa(All()) {}
  // Drops the states that lead nowhere, and the surrogates.
  explicit Dfa(std::vector<State> states);

  static const Dfa& All();
  static Dfa Listing(std::span<const std::string> strings);
  static Dfa AtLeast(int characters);

  Dfa operator&(const Dfa& other) const;
  Dfa operator~() const;
  Dfa operator|(const Dfa& other) const { return ~(~*this & ~other); }

  bool empty() const { return data_->states.empty(); }
  bool is_all() const { return data_ == All().data_; }
  bool Accepts(std::string_view text) const;

  // Its strings, if there are at most so many.
  std::optional<std::vector<std::string>> Strings(size_t most) const;

  std::span<const State> states() const { return data_->states; }
  // The edges from the first that ends at `c` or later.
  std::span<const Edge> EdgesFrom(int state, char32_t c) const;
  // -1 if there is none.
  int Next(int state, char32_t c) const;
  // How many more characters it takes at least to be accepted.
  int distance(int state) const { return data_->distances[state]; }
  int greatest_distance() const { return data_->greatest_distance; }
  // Equal for automata that were built alike.
  uint64_t hash() const { return data_->hash; }

 private:
  struct Data {
    std::vector<State> states;
    std::vector<int> distances;
    int greatest_distance = 0;
    uint64_t hash = 0;
  };

  std::shared_ptr<const Data> data_;
};

}  // namespace iskra::schema
