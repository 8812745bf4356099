// The expression becomes an alternating automaton: each node stands for a condition on all the remaining
// text, so a lookahead is a conjunction. A deterministic state is a Boolean formula over the nodes that read
// a character, and its successors are its Brzozowski derivatives.
#include "server/schema/text/regex_dfa.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>
#include <tuple>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "server/grammar/work_budget.h"

namespace iskra::schema {
namespace {

constexpr size_t kMaxNodes = 200'000;
constexpr int64_t kMaxPatternSteps = 5'000'000;  // About a third of a second.
constexpr int kMaxFormulaDepth = 200;

enum class Op : uint8_t { kOr, kAnd, kNot, kChar, kBehind, kStart, kEnd };

class Determinizer {
 public:
  explicit Determinizer(const Regex& regex) {
    Intern(Op::kOr, {});
    Intern(Op::kAnd, {});
    Add(Op::kAnd, {});
    const int search = Add(Op::kOr, {});
    const int match = Build(regex, kAnyText);
    const int skip = Add(Op::kChar, {search}, &any_);
    nodes_[search].next = {match, skip};
    Partition();
    Number(Closure(search, kNoClass, 0));
  }

  Dfa Run() {
    std::vector<Dfa::State> states;
    while (states.size() < found_.size()) {
      const int formula = found_[states.size()];
      std::vector<int> targets;
      for (int c = 0; c < std::ssize(samples_); ++c) targets.push_back(Number(Derive(formula, c, 0)));
      Dfa::State& state = states.emplace_back(Dfa::State{.accepts = HoldsAtEnd(formula)});
      for (const auto& [range, c] : pieces_) state.Add(range.first, range.second, targets[c]);
      Count(std::ssize(pieces_));
    }
    return Dfa(std::move(states));
  }

 private:
  static constexpr int kFalse = 0;  // Two formulas.
  static constexpr int kTrue = 1;
  static constexpr int kAnyText = 0;  // A node.
  static constexpr int kNoClass = -1;

  struct Node {
    Op op;
    std::vector<int> next;
    const CharSet* chars;
    // In the optional rounds of a repeat: the same node of the round that was built first, and how many there
    // are. A node with a higher number has more rounds left, so it matches all that its twins do.
    int twin = -1;
    int rounds = 0;
  };
  using Formula = std::pair<Op, std::vector<int>>;  // kChar holds a node, and the others hold formulas.

  void Count(int64_t steps, int depth = 0) {
    Spend();
    steps_ += steps;
    if (steps_ > kMaxPatternSteps || nodes_.size() > kMaxNodes || found_.size() > Dfa::kMaxStates ||
        depth > kMaxFormulaDepth) {
      throw Inexpressible("it is too large");
    }
  }

  int Add(Op op, std::vector<int> next, const CharSet* chars = nullptr) {
    nodes_.push_back({op, std::move(next), chars});
    return static_cast<int>(nodes_.size()) - 1;
  }

  // The node for `regex` followed by the node `next`.
  int Build(const Regex& regex, int next) {
    Count(1);
    switch (regex.kind) {
      case Regex::Kind::kSequence:
        for (const Regex& part : regex.parts | std::views::reverse) next = Build(part, next);
        return next;
      case Regex::Kind::kChoice: {
        std::vector<int> options;
        for (const Regex& part : regex.parts) options.push_back(Build(part, next));
        return Add(Op::kOr, std::move(options));
      }
      case Regex::Kind::kChar:
        return Add(Op::kChar, {next}, &regex.chars);
      case Regex::Kind::kRepeat:
        return BuildRepeat(regex, next);
      case Regex::Kind::kAhead:
        return Add(Op::kAnd, {Build(regex.parts[0], kAnyText), next});
      case Regex::Kind::kNotAhead:
        return Add(Op::kAnd, {Add(Op::kNot, {Build(regex.parts[0], kAnyText)}), next});
      case Regex::Kind::kBehind:
        looks_behind_ = true;
        return Add(Op::kBehind, {next}, &regex.chars);
      case Regex::Kind::kStart:
        return Add(Op::kStart, {next});
      case Regex::Kind::kEnd:
        return Add(Op::kAnd, {Add(Op::kEnd, {}), next});
    }
    std::unreachable();
  }

  int BuildRepeat(const Regex& regex, const int after) {
    int next = after;
    if (regex.max == kUnlimited) {
      next = Add(Op::kOr, {});
      const int round = Build(regex.parts[0], next);
      nodes_[next].next = {round, after};
    } else {
      const int rounds = regex.max - regex.min;
      const int first = static_cast<int>(nodes_.size());
      for (int i = 0; i < rounds; ++i) {
        const int begin = static_cast<int>(nodes_.size());
        next = Add(Op::kOr, {Build(regex.parts[0], next), after});
        for (int node = begin; node < next; ++node) {
          if (nodes_[node].rounds >= rounds) continue;
          nodes_[node].twin = first + node - begin;
          nodes_[node].rounds = rounds;
        }
      }
    }
    for (int i = 0; i < regex.min; ++i) next = Build(regex.parts[0], next);
    return next;
  }

  // Splits the characters into classes that no node tells apart.
  void Partition() {
    std::set<const CharSet*> used;
    for (const Node& node : nodes_) used.insert(node.chars);
    used.erase(nullptr);
    std::set<CharSet> sets;
    for (const CharSet* chars : used) sets.insert(*chars);
    std::set<char32_t> cuts = {0, 0xD800, 0xE000, kLastChar + 1};
    for (const CharSet& chars : sets) {
      for (const auto& [first, last] : chars.ranges()) cuts.insert({first, last + 1});
    }
    std::map<std::vector<bool>, int> classes;
    for (const auto [first, end] : cuts | std::views::pairwise) {
      if (first >= 0xD800 && first < 0xE000) continue;
      Count(std::ssize(sets));
      std::vector<bool> members;
      for (const CharSet& chars : sets) members.push_back(chars.contains(first));
      const auto [found, added] = classes.try_emplace(std::move(members), samples_.size());
      if (added) samples_.push_back(first);
      pieces_.push_back({{first, end - 1}, found->second});
    }
  }

  int Intern(Op op, std::vector<int> parts) {
    const auto [found, added] = formula_numbers_.try_emplace({op, std::move(parts)}, formulas_.size());
    if (added) Spend(100 + 8 * formulas_.emplace_back(found->first).second.size());
    return found->second;
  }

  int Negate(int formula) { return formula <= kTrue ? kTrue - formula : Intern(Op::kNot, {formula}); }

  // kAnd or kOr, in a normal form so that equal states are mostly seen to be.
  int Join(Op op, const std::vector<int>& formulas) {
    const int decisive = op == Op::kOr ? kTrue : kFalse;
    std::vector<int> parts;
    for (const int formula : formulas) {
      if (formula == decisive) return decisive;
      const auto& [inner_op, inner] = formulas_[formula];
      if (inner_op == op) parts.insert(parts.end(), inner.begin(), inner.end());
      if (inner_op != op) parts.push_back(formula);
    }
    Count(std::ssize(parts));
    if (op == Op::kOr && parts.size() > 1) DropWeakerTwins(parts);
    std::ranges::sort(parts);
    parts.erase(std::unique(parts.begin(), parts.end()), parts.end());
    return parts.size() == 1 ? parts[0] : Intern(op, std::move(parts));
  }

  // Without this, (\w+\s?){20,200} would have a state for every range of rounds.
  void DropWeakerTwins(std::vector<int>& parts) const {
    const auto node_of = [&](int part) {
      return formulas_[part].first == Op::kChar ? formulas_[part].second[0] : kAnyText;
    };
    absl::flat_hash_map<std::pair<int, int>, int> strongest;
    const auto family = [&](int node) { return std::pair(nodes_[node].twin, nodes_[node].rounds); };
    for (const int node : parts | std::views::transform(node_of)) {
      if (nodes_[node].twin >= 0) strongest[family(node)] = std::max(strongest[family(node)], node);
    }
    std::erase_if(parts, [&](int part) {
      const int node = node_of(part);
      return nodes_[node].twin >= 0 && node < strongest[family(node)];
    });
  }

  // The formula for a node, after a character of the class `last`.
  int Closure(int start, int last, int depth) {
    Count(1, depth);
    // A lookahead in a loop may come back to itself without reading. That round adds nothing.
    if (std::ranges::contains(open_, start)) return kFalse;
    open_.push_back(start);
    std::vector<int> options;
    absl::flat_hash_set<int> seen;
    for (std::vector<int> pending = {start}; !pending.empty();) {
      const int index = pending.back();
      pending.pop_back();
      if (!seen.insert(index).second) continue;
      Count(1);
      const Node& node = nodes_[index];
      if (node.op == Op::kChar) {
        options.push_back(Intern(Op::kChar, {index}));
      } else if (node.op == Op::kEnd) {
        options.push_back(Intern(Op::kEnd, {}));
      } else if (node.op == Op::kNot || node.op == Op::kAnd) {
        std::vector<int> parts;
        for (const int next : node.next) parts.push_back(Closure(next, last, depth + 1));
        options.push_back(node.op == Op::kNot ? Negate(parts[0]) : Join(Op::kAnd, parts));
      } else if (node.op == Op::kOr || (node.op == Op::kStart && last == kNoClass) ||
                 (node.op == Op::kBehind && last != kNoClass && node.chars->contains(samples_[last]))) {
        pending.insert(pending.end(), node.next.begin(), node.next.end());
      }
    }
    open_.pop_back();
    return Join(Op::kOr, options);
  }

  // What must hold after a character of the class `c`, for `formula` to hold before it.
  int Derive(int formula, int c, int depth) {
    Count(1, depth);
    const Op op = formulas_[formula].first;
    if (op == Op::kEnd) return kFalse;
    if (op == Op::kChar) {
      const Node& node = nodes_[formulas_[formula].second[0]];
      if (!node.chars->contains(samples_[c])) return kFalse;
      const auto [found, added] = closures_.try_emplace({node.next[0], looks_behind_ ? c : 0});
      if (added) found->second = Closure(node.next[0], c, 0);
      return found->second;
    }
    std::vector<int> parts = formulas_[formula].second;
    for (int& part : parts) part = Derive(part, c, depth + 1);
    return op == Op::kNot ? Negate(parts[0]) : Join(op, parts);
  }

  bool HoldsAtEnd(int formula) const {
    const auto& [op, parts] = formulas_[formula];
    const auto holds = [&](int part) { return HoldsAtEnd(part); };
    if (op == Op::kEnd || op == Op::kChar) return op == Op::kEnd;
    if (op == Op::kNot) return !holds(parts[0]);
    return op == Op::kOr ? std::ranges::any_of(parts, holds) : std::ranges::all_of(parts, holds);
  }

  // The state that stands for a formula.
  int Number(int formula) {
    const auto [found, added] = state_numbers_.try_emplace(formula, found_.size());
    if (added) found_.push_back(formula);
    return found->second;
  }

  const CharSet any_ = ~CharSet();
  std::vector<Node> nodes_;
  bool looks_behind_ = false;
  std::vector<char32_t> samples_;                       // A character of each class.
  std::vector<std::pair<CharSet::Range, int>> pieces_;  // All characters in order, with their classes.
  std::vector<Formula> formulas_;
  absl::flat_hash_map<Formula, int> formula_numbers_;
  absl::flat_hash_map<std::pair<int, int>, int> closures_;
  std::vector<int> open_;   // The nodes whose closure is being found.
  std::vector<int> found_;  // The formula of each state.
  absl::flat_hash_map<int, int> state_numbers_;
  int64_t steps_ = 0;
};

}  // namespace

void StringSet::Intersect(const StringSet& other) {
  dfa = dfa & other.dfa;
  min_length = std::max(min_length, other.min_length);
  max_length = std::min(max_length, other.max_length);
}

bool StringSet::Accepts(std::string_view text) const {
  const int64_t length = std::ssize(CodePoints(text));
  return length >= min_length && length <= max_length && dfa.Accepts(text);
}

std::optional<StringSet> StringSet::Settled() const {
  StringSet settled = *this;
  const auto any_length = [](const Dfa::State& state) { return state.accepts && !state.edges.empty(); };
  if (min_length > max_length || dfa.empty()) return std::nullopt;
  if (min_length > dfa.distance(0) && !std::ranges::all_of(dfa.states(), any_length))
    settled.dfa = dfa & Dfa::AtLeast(min_length);
  if (settled.dfa.empty() || settled.dfa.distance(0) > max_length) return std::nullopt;
  return settled;
}

Dfa PatternDfa(std::string_view pattern, Reading reading) {
  return Determinizer(ParseRegex(pattern, reading)).Run();
}

StringSet PatternStrings(std::string_view pattern) {
  using enum Regex::Kind;
  Regex regex = ParseRegex(pattern, Reading::kNarrow);
  std::vector<Regex>& parts = regex.parts;
  StringSet strings;
  // ^X{m,n}$ for a class X gives the lengths.
  if (regex.kind == kSequence && parts.size() == 3 && parts[0].kind == kStart && parts[1].kind == kRepeat &&
      parts[1].parts[0].kind == kChar && parts[2].kind == kEnd) {
    strings.min_length = std::exchange(parts[1].min, 0);
    strings.max_length = std::exchange(parts[1].max, kUnlimited);
  }
  strings.dfa = Determinizer(regex).Run();
  return strings;
}

}  // namespace iskra::schema
