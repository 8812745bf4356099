#include "server/settings/option.h"

#include <algorithm>
#include <numeric>

#include "absl/base/no_destructor.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

namespace iskra {
namespace {

std::string Folded(std::string_view key) {
  return absl::StrReplaceAll(absl::AsciiStrToLower(key), {{"_", "-"}});
}

// Swapping two neighbours is one edit.
size_t EditDistance(std::string_view from, std::string_view to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  std::vector<size_t> above = row;
  std::vector<size_t> two_above = row;
  for (size_t i = 1; i <= from.size(); ++i) {
    std::swap(two_above, above);
    std::swap(above, row);
    row[0] = i;
    for (size_t j = 1; j <= to.size(); ++j) {
      row[j] = std::min({row[j - 1] + 1, above[j] + 1, above[j - 1] + (from[i - 1] == to[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && from[i - 1] == to[j - 2] && from[i - 2] == to[j - 1])
        row[j] = std::min(row[j], two_above[j - 2] + 1);
    }
  }
  return row.back();
}

std::optional<Spelling> Lookup(const absl::flat_hash_map<std::string, Spelling>& keys, std::string_view key) {
  const auto found = keys.find(key);
  return found == keys.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace

std::string_view WithoutDashes(std::string_view flag) {
  return absl::StripPrefix(absl::StripPrefix(flag, "-"), "-");
}

std::string_view Option::key() const { return WithoutDashes(flags.substr(0, flags.find(' '))); }

std::vector<std::pair<std::string, Spelling>> VariablesOf(const Option& option) {
  std::vector<std::pair<std::string, Spelling>> variables;
  for (std::string_view name : absl::StrSplit(option.variables, ' ', absl::SkipEmpty())) {
    variables.emplace_back(name, Spelling{&option, false});
    if (option.is_switch() && absl::ConsumePrefix(&name, "LLAMA_ARG_")) {
      variables.emplace_back(absl::StrCat("LLAMA_ARG_NO_", name), Spelling{&option, true});
    }
  }
  return variables;
}

OptionIndex::OptionIndex(std::span<const Option> extra) {
  for (const Option& option : extra) Add(option);
  for (const Option& option : AllOptions()) Add(option);
}

void OptionIndex::Add(const Option& option) {
  for (std::string_view flag : absl::StrSplit(option.flags, ' ')) {
    const bool negated = absl::ConsumePrefix(&flag, "!");
    AddKey(WithoutDashes(flag), {&option, negated});
    flags_.emplace_back(flag);
    if (option.is_switch() && !negated && flag.starts_with("--")) {
      flags_.push_back(absl::StrCat("--no-", WithoutDashes(flag)));
      AddKey(WithoutDashes(flags_.back()), {&option, true});
    }
  }
  for (const auto& [name, spelling] : VariablesOf(option)) AddKey(name, spelling);
}

void OptionIndex::AddKey(std::string_view key, Spelling spelling) {
  exact_.try_emplace(key, spelling);
  folded_.try_emplace(Folded(key), spelling);
}

std::optional<Spelling> OptionIndex::Find(std::string_view key) const { return Lookup(exact_, key); }

std::optional<Spelling> OptionIndex::FindLoosely(std::string_view key) const {
  const std::string folded = Folded(key);
  const std::optional<Spelling> lower_case = Find(folded);
  return lower_case ? lower_case : Lookup(folded_, folded);
}

std::optional<std::string> OptionIndex::Nearest(std::string_view key) const {
  constexpr size_t kLongestKey = 64;
  // More edits than these turn one real name into another, such as context-size into context-shift.
  constexpr size_t kLettersPerEdit = 4;
  constexpr size_t kMostEdits = 2;
  const std::string folded = Folded(key.substr(0, kLongestKey));
  const std::string_view wanted = absl::StripPrefix(folded, "llama-arg-");
  const auto edits = [&](const std::string& flag) { return EditDistance(wanted, WithoutDashes(flag)); };
  const std::string& nearest = *std::ranges::min_element(flags_, {}, edits);
  if (edits(nearest) <= std::min(wanted.size() / kLettersPerEdit, kMostEdits)) return nearest;

  const auto continues = [&](const std::string& flag) { return WithoutDashes(flag).starts_with(wanted); };
  if (wanted.size() < kLettersPerEdit || std::ranges::count_if(flags_, continues) != 1) return std::nullopt;
  return *std::ranges::find_if(flags_, continues);
}

const OptionIndex& StandardOptions() {
  static const absl::NoDestructor<OptionIndex> kIndex;
  return *kIndex;
}

}  // namespace iskra
