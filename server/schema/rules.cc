#include "server/schema/rules.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "server/grammar/work_budget.h"

namespace iskra::schema {
namespace {

using RuleSet = absl::flat_hash_set<const Rule*>;

// The list with only those members that can be finished, or nothing if they are not enough.
std::optional<List> Pruned(List list, const RuleSet& finishing) {
  const auto stuck = [&](const List::Member& member) {
    Spend();
    return !finishing.contains(member.head) || !finishing.contains(member.tail);
  };
  const auto fatal = [&](const List::Member& member) { return member.required && stuck(member); };
  if (std::ranges::any_of(list.listed, fatal) || std::ranges::any_of(list.others, fatal)) return std::nullopt;
  if (const auto first = std::ranges::find_if(list.listed, stuck);
      !list.is_object && first != list.listed.end()) {
    list.listed.erase(first, list.listed.end());
    list.others.clear();
  }
  std::erase_if(list.listed, stuck);
  std::erase_if(list.others, stuck);

  const bool few =
      std::ranges::all_of(list.others, [](const auto& member) { return member.digest.has_value(); });
  list.most_others = few ? static_cast<int>(list.others.size()) : kUnlimited;
  list.required_from.assign(list.listed.size() + 1, 0);
  for (size_t i = list.listed.size(); i-- > 0;)
    list.required_from[i] = list.required_from[i + 1] + list.listed[i].required;
  const bool can_mark = std::ranges::any_of(list.others, &List::Member::marked) ||
                        std::ranges::any_of(list.listed, &List::Member::marked);
  if (list.min - std::ssize(list.listed) > list.most_others || (list.min_marked > 0 && !can_mark))
    return std::nullopt;
  return list;
}

bool Finishes(const Rule& rule, const RuleSet& finishing) {
  const auto finishes = [&](const Rule* part) {
    Spend();
    return finishing.contains(part);
  };
  if (const auto* sequence = std::get_if<Sequence>(&rule.form))
    return std::ranges::all_of(sequence->parts, finishes);
  if (const auto* choice = std::get_if<Choice>(&rule.form))
    return std::ranges::any_of(choice->options, finishes);
  const auto* list = std::get_if<List>(&rule.form);
  return list == nullptr || Pruned(*list, finishing);
}

}  // namespace

Rule* Rules::Add(RuleForm form) {
  int64_t bytes = 2 * sizeof(Rule);
  if (const auto* literal = std::get_if<Literal>(&form)) bytes += std::ssize(literal->bytes);
  if (const auto* text = std::get_if<Text>(&form)) {
    for (const Dfa::State& state : text->strings.dfa.states())
      bytes += sizeof(state) + state.edges.size() * sizeof(Dfa::Edge);
  }
  Spend(2 * sizeof(Rule));
  bytes_ += bytes;
  return &rules_.emplace_back(std::move(form));
}

bool Rules::Prune() {
  RuleSet finishing;
  for (size_t before = 1; std::exchange(before, finishing.size()) != finishing.size();) {
    for (const Rule& rule : rules_ | std::views::reverse) {
      Spend();
      if (!finishing.contains(&rule) && Finishes(rule, finishing)) finishing.insert(&rule);
    }
  }
  for (Rule& rule : rules_) {
    if (auto* choice = std::get_if<Choice>(&rule.form))
      std::erase_if(choice->options, [&](const Rule* option) { return !finishing.contains(option); });
    if (auto* list = std::get_if<List>(&rule.form); list != nullptr && finishing.contains(&rule))
      *list = *Pruned(*list, finishing);
  }
  return finishing.contains(root);
}

}  // namespace iskra::schema
