// One setting's declaration: its spellings, its help line and what its value does.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "server/settings/settings.h"

namespace iskra {

// Stores a value. InvalidArgument is a malformed value. Unimplemented is a refusal, which a stronger source
// can still lift by giving another value. A switch gets "true" or "false".
using Setter = std::function<absl::Status(std::string_view value, Settings& settings)>;

enum class Scope : uint8_t { kServer, kModel };

enum class Handling : uint8_t {
  kHonoured,
  kIgnored,  // It tunes llama-server's speed or placement, so results are the same without it.
  kRefused,  // It would change results. Its neutral value is accepted.
};

struct Option {
  // The flags, the main one first: "--ctx-size -c". Each switch also has --no-NAME; other negations start
  // with "!".
  std::string_view flags;
  std::string_view variables;  // Likewise separated by spaces.
  std::string_view
      value;  // Its placeholder. Empty for a switch; in brackets if the command line may omit it.
  std::string_view help;
  Setter set;  // Null if ignored.
  Scope scope = Scope::kModel;
  Handling handling = Handling::kHonoured;
  std::string_view group;  // Its heading in the help.

  bool is_switch() const { return value.empty(); }
  std::string_view key() const;  // The main flag without dashes.
};

// Every setting of the server, in the order of the help.
std::span<const Option> AllOptions();

struct Spelling {
  const Option* option = nullptr;
  bool negated = false;
};

// Finds options by key: a flag without its dashes, or a variable.
class OptionIndex {
 public:
  // Keys of `extra` hide those of AllOptions(). `extra` must outlive the index and what is found through it.
  explicit OptionIndex(std::span<const Option> extra = {});

  std::optional<Spelling> Find(std::string_view key) const;

  // In any letter case, with `_` for `-`. Where only case tells two keys apart, the lower-case one is meant.
  std::optional<Spelling> FindLoosely(std::string_view key) const;

  // The flag, with its dashes, that `key` is a typo of, or the only one that it is the start of.
  std::optional<std::string> Nearest(std::string_view key) const;

 private:
  void Add(const Option& option);
  void AddKey(std::string_view key, Spelling spelling);

  absl::flat_hash_map<std::string, Spelling> exact_;
  absl::flat_hash_map<std::string, Spelling> folded_;
  std::vector<std::string> flags_;
};

const OptionIndex& StandardOptions();

std::string_view WithoutDashes(std::string_view flag);

// The option's variables, with LLAMA_ARG_NO_MMAP beside LLAMA_ARG_MMAP for a switch.
std::vector<std::pair<std::string, Spelling>> VariablesOf(const Option& option);

}  // namespace iskra
