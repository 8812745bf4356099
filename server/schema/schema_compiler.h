// Compiles a JSON schema into rules.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "nlohmann/json_fwd.hpp"
#include "server/grammar/work_budget.h"
#include "server/schema/rules.h"

namespace iskra::schema {

// How values are written, where that is not plain JSON.
struct Notation {
  bool any_order = false;  // Of an object's properties. Else they come in the schema's.

  // If set, keys are bare, and strings are raw text between two of these.
  std::string quote;

  // If set, the root is an object without braces: KEY_OPEN key BEFORE_.. value VALUE_CLOSE for each property.
  std::string key_open;
  std::string before_string;  // Which is raw text.
  std::string before_json;
  std::string value_close;
  // What a reader takes for a string there, and not for another type. The key is null for unlisted ones.
  std::function<Dfa(const std::string* key)> plain_text;

  Dfa raw_text;  // What a reader takes for one whole string.
};

struct CompiledSchema {
  std::shared_ptr<const Rules> rules;
  // Empty if all that the rules match is valid. Else a keyword that may be broken, and in brackets why.
  std::string unenforced;
};

// Fails with InvalidArgument for a schema that makes no sense or has no value, and as WorkBudget::Run does.
absl::StatusOr<CompiledSchema> CompileSchema(const nlohmann::ordered_json& schema, const Notation& notation,
                                             const WorkBudget& budget);

}  // namespace iskra::schema
