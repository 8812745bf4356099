// The schema compiler, and the parser of its rules.
#include <string>

#include "absl/log/check.h"
#include "nlohmann/json.hpp"
#include "server/schema/rule_parser.h"
#include "server/schema/schema_compiler.h"
#include "tests/fuzz/targets.h"

namespace iskra {

void FuzzSchema(std::string_view input) {
  using Json = nlohmann::ordered_json;
  constexpr size_t kMaxSourceBytes = 2000;  // Requests are not nested more deeply than such a text can be.
  const auto [source, picks] = SplitAtZero(input);
  const Json document = Json::parse(source.substr(0, kMaxSourceBytes), nullptr, /*allow_exceptions=*/false);
  WorkBudget budget{.cpu_time = std::chrono::seconds(2)};
  const absl::StatusOr<schema::CompiledSchema> compiled = schema::CompileSchema(document, {}, budget);
  if (!compiled.ok()) return;
  // Each pick is where the search for the next allowed byte begins.
  budget
      .Run([&] {
        std::string text;
        schema::Stacks stacks = schema::StartStacks(*compiled->rules);
        for (const char pick : picks) {
          schema::Stacks next;
          uint8_t byte = pick;
          for (int tried = 0; tried < 256 && next.empty(); ++tried) schema::Advance(stacks, byte++, next);
          if (next.empty()) return;
          text += static_cast<char>(byte - 1);
          stacks = std::move(next);
          CHECK(!schema::MayEnd(stacks) || Json::accept(text)) << text;
        }
      })
      .IgnoreError();
}

}  // namespace iskra
