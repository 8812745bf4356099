#include "server/chat/simplify_tools.h"

#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "nlohmann/json.hpp"

namespace iskra {
namespace {

using ToolJson = nlohmann::ordered_json;

// Bounds the work for one request. What is left after so many takes the simplest form untried.
constexpr int kMaxTrials = 2048;

ToolJson MemberOf(const ToolJson& object, const char* name) {
  return object.is_object() ? object.value(name, ToolJson()) : ToolJson();
}

std::string AsText(const ToolJson& value) {
  if (value.is_string()) return value;
  return value.is_null() ? "" : value.dump(-1, ' ', false, ToolJson::error_handler_t::replace);
}

// On one line, as a template may write it behind a comment sign.
std::string Described(const ToolJson& description, const ToolJson& schema) {
  const std::string text = AsText(description);
  if (schema.is_null()) return text;
  return absl::StrCat(text, text.empty() ? "" : " ", "JSON Schema: ", AsText(schema));
}

ToolJson ToolOf(const ToolJson& name, const std::string& description, ToolJson properties) {
  const ToolJson parameters = {{"type", "object"}, {"properties", std::move(properties)}};
  return {{"type", "function"},
          {"function", {{"name", name}, {"description", description}, {"parameters", parameters}}}};
}

ToolJson SimpleParameter(ToolJson schema) {
  const ToolJson description = MemberOf(schema, "description");
  if (schema.is_object()) schema.erase("description");
  ToolJson simple = {{"description", Described(description, schema)}};
  for (const ToolJson& type : MemberOf(schema, "type")) {  // A string is a range of one.
    for (const char* known : {"string", "number", "integer", "boolean", "object", "array"}) {
      if (type == known) simple.emplace("type", known);
    }
  }
  return simple;
}

class Simplifier {
 public:
  explicit Simplifier(ToolTrial renders) : renders_(renders) {}

  bool Simplify(ToolJson& tool) {
    const ToolJson function = MemberOf(tool, "function");
    if (!MemberOf(function, "name").is_string() || Renders(tool)) return false;
    const ToolJson parameters = MemberOf(function, "parameters");
    if (MemberOf(parameters, "properties").is_object()) {
      for (ToolJson& schema : tool["function"]["parameters"]["properties"]) {
        if (!Renders(ToolOf("f", "", {{"p", schema}}))) schema = SimpleParameter(std::move(schema));
      }
      if (Renders(tool)) return true;
    }
    tool = ToolOf(function["name"], Described(MemberOf(function, "description"), parameters),
                  ToolJson::object());
    return true;
  }

 private:
  bool Renders(const ToolJson& tool) { return trials_++ < kMaxTrials && renders_(tool); }

  ToolTrial renders_;
  int trials_ = 0;
};

}  // namespace

bool SimplifyTools(ToolJson& tools, ToolTrial renders) {
  Simplifier simplifier(renders);
  bool changed = false;
  for (ToolJson& tool : tools) changed |= simplifier.Simplify(tool);
  return changed;
}

}  // namespace iskra
