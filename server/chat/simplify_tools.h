// Templates that translate a tool's schema fail on parts of JSON Schema that their authors did not foresee.
#pragma once

#include "absl/functional/function_ref.h"
#include "nlohmann/json_fwd.hpp"

namespace iskra {

// Whether the template takes a list of this one tool.
using ToolTrial = absl::FunctionRef<bool(const nlohmann::ordered_json&)>;

// Moves each schema that the template fails on, as JSON, into the description of its parameter or else of its
// function. Says whether there was one.
bool SimplifyTools(nlohmann::ordered_json& tools, ToolTrial renders);

}  // namespace iskra
