#include "server/grammar/reply_grammar.h"

#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "nlohmann/json.hpp"
#include "spdlog/spdlog.h"

namespace iskra {
namespace {

using Json = nlohmann::ordered_json;

// Room for indentation, but not for a model that would write spaces without end.
constexpr int kMaxWhitespace = 32;

Json Text(std::string_view text) { return {{"type", "const_string"}, {"value", text}}; }
Json Combine(std::string_view type, Json elements) {
  return {{"type", type}, {"elements", std::move(elements)}};
}
Json Wrap(std::string_view type, Json content) { return {{"type", type}, {"content", std::move(content)}}; }

template <typename... Formats>
Json Sequence(Formats... formats) {
  return Combine("sequence", Json::array({std::move(formats)...}));
}

Json Schema(Json schema, std::string_view style = "json") {
  return {{"type", "json_schema"},
          {"json_schema", std::move(schema)},
          {"style", style},
          {"max_whitespace_cnt", kMaxWhitespace}};
}

// The schema of a function's arguments, which are an object whatever it says.
Json ArgumentsSchema(const Json& function) {
  Json schema = function.value("parameters", Json());
  if (!schema.is_object()) schema = Json::object();
  schema["type"] = "object";
  // Else xgrammar takes any object, and a model would invent parameters for a function that has none.
  if (schema.size() == 1) schema["additionalProperties"] = false;
  return schema;
}

enum class Arguments : uint8_t { kBySchema, kBySchemaWherePossible, kAnyObject };

Json CallsFormat(const Json& tools, const ParserOptions& reply, Arguments rule, WorkBudget& budget) {
  const CallSpelling& spelling = reply.syntax.calls->spelling;
  Json calls = Json::array();
  size_t schema_bytes = 0;
  for (const Json& tool : tools) {
    const Json& function = tool["function"];
    const std::string name = function["name"];
    if (!reply.tools.contains(name)) continue;
    Json arguments = Schema(ArgumentsSchema(function), spelling.schema_style);
    const std::string text = arguments.dump();
    schema_bytes += text.size();
    if (rule == Arguments::kAnyObject || schema_bytes > kMaxGrammarBytes ||
        (rule == Arguments::kBySchemaWherePossible &&
         (budget.cpu_time.count() < 0 || !CheckFormat(text, budget).ok()))) {
      spdlog::warn("the schema of the function {} is not enforced", absl::Utf8SafeCEscape(name));
      arguments["json_schema"] = {{"type", "object"}, {"additionalProperties", true}};
    }
    const std::string spelled = reply.syntax.calls->form == CallForm::kObject ? EscapeJson(name) : name;
    calls.push_back(Sequence(Text(absl::StrCat(spelling.before_name, spelled, spelling.after_name)),
                             std::move(arguments), Text(spelling.after_arguments)));
  }
  Json call = Combine("or", std::move(calls));
  if (reply.parallel_calls && spelling.parallel) {
    call = Sequence(call, Wrap("star", Sequence(Text(spelling.separator), call)));
  }
  return Sequence(Text(spelling.open), std::move(call), Text(spelling.close));
}

Json AnswerFormat(const ReplyDemands& demands, const ParserOptions& reply) {
  Json answer = demands.schema != nullptr ? Schema(*demands.schema)
                                          : Json{{"type", "grammar"}, {"grammar", demands.gbnf}};
  if (reply.syntax.calls == nullptr || reply.start == ReplyStart::kInAnswer) return answer;
  return Sequence(Text(reply.syntax.calls->before_answer), std::move(answer));
}

Json ReplyFormat(const ReplyDemands& demands, const ParserOptions& reply, Arguments rule,
                 WorkBudget& budget) {
  Json options = Json::array();
  if (!reply.tools.empty()) options.push_back(CallsFormat(*demands.tools, reply, rule, budget));
  if (!demands.must_call) options.push_back(AnswerFormat(demands, reply));
  Json format = Combine("or", std::move(options));

  const ThoughtSyntax* thoughts = reply.syntax.thoughts;
  if (thoughts == nullptr || reply.start == ReplyStart::kInAnswer) return format;
  Json block = Text(absl::StrCat(thoughts->open, thoughts->close, thoughts->after_close));
  if (thoughts->after_close.empty()) {
    block = Sequence(std::move(block), Json{{"type", "regex"}, {"pattern", "\\n{0,2}"}});
  }
  return Sequence(Wrap("optional", std::move(block)), std::move(format));
}

}  // namespace

absl::StatusOr<Grammar> CompileReplyGrammar(const ReplyDemands& demands, const ParserOptions& reply,
                                            const Tokenizer& tokenizer, GrammarCompiler& compiler,
                                            const WorkBudget& budget) {
  if (!demands.must_call && demands.schema == nullptr && demands.gbnf.empty()) return nullptr;
  const auto compile = [&](Arguments rule) {
    WorkBudget left = budget;
    return compiler.Compile(tokenizer, ReplyFormat(demands, reply, rule, left).dump(), demands.cache_scope,
                            left);
  };
  absl::StatusOr<Grammar> grammar = compile(Arguments::kBySchema);
  const auto refused = [&] {
    return absl::IsInvalidArgument(grammar.status()) || absl::IsResourceExhausted(grammar.status());
  };
  if (!reply.tools.empty()) {
    if (absl::IsInvalidArgument(grammar.status())) grammar = compile(Arguments::kBySchemaWherePossible);
    if (refused()) grammar = compile(Arguments::kAnyObject);
  }
  if (!refused()) return grammar;
  const char* subject = demands.must_call           ? "tools"
                        : demands.schema != nullptr ? "the JSON schema"
                                                    : "grammar";
  return absl::InvalidArgumentError(
      absl::StrCat(subject, " cannot be compiled: ", grammar.status().message()));
}

absl::Status CheckAnswerFormat(const ReplyDemands& demands) {
  WorkBudget budget;
  return CheckFormat(AnswerFormat(demands, {}).dump(), budget);
}

std::string UnenforcedKeyword(const Json& schema) {
  if (!schema.is_object()) return "";
  for (const char* keyword : {"not", "if", "contains", "dependentRequired", "dependentSchemas"}) {
    if (schema.contains(keyword)) return keyword;
  }
  if (schema.value("uniqueItems", Json()) == true) return "uniqueItems";
  if (schema.contains("allOf") && schema["allOf"].size() > 1) return "allOf";
  if (schema.contains("multipleOf") && schema.value("type", Json()) != "integer") return "multipleOf";
  if (schema.contains("pattern") && (schema.contains("minLength") || schema.contains("maxLength"))) {
    return "pattern with minLength or maxLength";
  }
  std::string found;
  for (const auto& [key, value] : schema.items()) {
    const bool one = key == "items" || key == "additionalProperties" || key == "propertyNames";
    const bool many = key == "properties" || key == "patternProperties" || key == "prefixItems" ||
                      key == "$defs" || key == "definitions" || key.ends_with("Of");
    if (one && found.empty()) found = UnenforcedKeyword(value);
    for (auto inner = value.begin(); many && found.empty() && inner != value.end(); ++inner) {
      found = UnenforcedKeyword(*inner);
    }
  }
  return found;
}

}  // namespace iskra
