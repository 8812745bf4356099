#include "server/schema/text/dfa.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/hash/hash.h"
#include "server/grammar/work_budget.h"

namespace iskra::schema {
namespace {

// From each state to one that accepts, or -1.
std::vector<int> Distances(const std::vector<Dfa::State>& states) {
  std::vector<std::vector<int>> sources(states.size());
  std::vector<int> distances(states.size(), -1);
  std::vector<int> queue;
  for (int i = 0; i < std::ssize(states); ++i) {
    for (const Dfa::Edge& edge : states[i].edges) sources[edge.target].push_back(i);
    if (states[i].accepts) distances[queue.emplace_back(i)] = 0;
  }
  for (size_t i = 0; i < queue.size(); ++i) {
    for (const int source : sources[queue[i]]) {
      if (distances[source] < 0) distances[queue.emplace_back(source)] = distances[queue[i]] + 1;
    }
  }
  return distances;
}

}  // namespace

void Dfa::State::Add(char32_t first, char32_t last, int target) {
  if (first > last) return;
  const bool joins = !edges.empty() && edges.back().target == target && edges.back().last + 1 == first;
  Spend(joins ? 0 : sizeof(Edge));
  if (!joins) edges.push_back({first, last, target});
  edges.back().last = last;
}

Dfa::Dfa(std::vector<State> states) {
  const std::vector<int> distances = Distances(states);
  Data data;
  std::vector<int> numbers(states.size(), -1);
  std::vector<int> order;
  if (distances[0] >= 0) numbers[order.emplace_back(0)] = 0;
  for (size_t i = 0; i < order.size(); ++i) {
    Spend(sizeof(State));
    State& state = data.states.emplace_back(State{.accepts = states[order[i]].accepts});
    data.distances.push_back(distances[order[i]]);
    data.greatest_distance = std::max(data.greatest_distance, data.distances.back());
    data.hash = absl::HashOf(data.hash, state.accepts);
    for (const auto [first, last, target] : states[order[i]].edges) {
      if (distances[target] < 0) continue;
      if (numbers[target] < 0) {
        numbers[target] = static_cast<int>(order.size());
        order.push_back(target);
      }
      state.Add(first, std::min<char32_t>(last, 0xD7FF), numbers[target]);
      state.Add(std::max<char32_t>(first, 0xE000), last, numbers[target]);
      data.hash = absl::HashOf(data.hash, first, last, numbers[target]);
    }
  }
  data_ = std::make_shared<const Data>(std::move(data));
}

const Dfa& Dfa::All() {
  static const Dfa kAll = AtLeast(0);
  return kAll;
}

Dfa Dfa::Listing(std::span<const std::string> strings) {
  std::vector<std::u32string> sorted;
  for (const std::string& text : strings) sorted.push_back(CodePoints(text));
  std::ranges::sort(sorted);
  std::vector<State> states(1);
  for (const std::u32string& text : sorted) {
    int at = 0;
    for (const char32_t c : text) {
      if (states[at].edges.empty() || states[at].edges.back().first != c) {
        states[at].Add(c, c, static_cast<int>(states.size()));
        states.emplace_back();
      }
      at = states[at].edges.back().target;
    }
    states[at].accepts = true;
  }
  return Dfa(std::move(states));
}

Dfa Dfa::AtLeast(int characters) {
  if (characters >= kMaxStates) throw Inexpressible("it is too large");
  std::vector<State> states(characters + 1);
  for (int i = 0; i <= characters; ++i) states[i].Add(0, kLastChar, std::min(i + 1, characters));
  states.back().accepts = true;
  return Dfa(std::move(states));
}

Dfa Dfa::operator&(const Dfa& other) const {
  if (empty() || other.is_all()) return *this;
  if (other.empty() || is_all()) return other;
  std::vector<std::pair<int, int>> pairs = {{0, 0}};
  absl::flat_hash_map<std::pair<int, int>, int> numbers = {{pairs[0], 0}};
  std::vector<State> product;
  while (product.size() < pairs.size()) {
    if (pairs.size() > kMaxStates + states().size() + other.states().size())
      throw Inexpressible("it is too large");
    const auto [left, right] = pairs[product.size()];
    State& state =
        product.emplace_back(State{.accepts = states()[left].accepts && other.states()[right].accepts});
    for (const Edge& one : states()[left].edges) {
      for (const Edge& two : other.EdgesFrom(right, one.first)) {
        if (two.first > one.last) break;
        const auto [found, added] = numbers.try_emplace({one.target, two.target}, pairs.size());
        if (added) pairs.push_back(found->first);
        state.Add(std::max(one.first, two.first), std::min(one.last, two.last), found->second);
      }
    }
  }
  return Dfa(std::move(product));
}

Dfa Dfa::operator~() const {
  if (empty()) return All();
  const int sink = static_cast<int>(states().size());
  std::vector<State> others;
  for (const State& state : states()) {
    State& other = others.emplace_back(State{.accepts = !state.accepts});
    char32_t next = 0;
    for (const Edge& edge : state.edges) {
      if (edge.first > next && next != 0xD800) other.Add(next, edge.first - 1, sink);
      if (edge.first > next && next == 0xD800) other.Add(0xE000, edge.first - 1, sink);
      other.Add(edge.first, edge.last, edge.target);
      next = edge.last + 1;
    }
    other.Add(next, kLastChar, sink);
  }
  others.push_back({{{0, kLastChar, sink}}, true});
  return Dfa(std::move(others));
}

bool Dfa::Accepts(std::string_view text) const {
  Spend();
  int state = empty() ? -1 : 0;
  for (const char32_t c : CodePoints(text)) state = state < 0 ? state : Next(state, c);
  return state >= 0 && states()[state].accepts;
}

// Every path leads on to a string, so few paths are walked before there are too many.
std::optional<std::vector<std::string>> Dfa::Strings(size_t most) const {
  std::vector<std::string> strings;
  std::vector<std::pair<int, std::u32string>> paths;
  if (!empty()) paths.emplace_back();
  while (!paths.empty()) {
    const auto [state, text] = std::move(paths.back());
    paths.pop_back();
    if (states()[state].accepts) strings.push_back(Utf8(text));
    for (const Edge& edge : states()[state].edges) {
      if (strings.size() + paths.size() + (edge.last - edge.first) >= most) return std::nullopt;
      Spend();
      for (char32_t c = edge.first; c <= edge.last; ++c) paths.emplace_back(edge.target, text + c);
    }
  }
  return strings;
}

std::span<const Dfa::Edge> Dfa::EdgesFrom(int state, char32_t c) const {
  const std::vector<Edge>& edges = data_->states[state].edges;
  return {std::ranges::lower_bound(edges, c, {}, &Edge::last), edges.end()};
}

int Dfa::Next(int state, char32_t c) const {
  const std::span<const Edge> edges = EdgesFrom(state, c);
  return edges.empty() || edges[0].first > c ? -1 : edges[0].target;
}

}  // namespace iskra::schema
