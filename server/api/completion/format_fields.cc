#include "server/api/completion/format_fields.h"

#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "server/grammar/reply_grammar.h"

namespace iskra {
namespace {

void CheckSize(RequestFields& fields, std::string_view name, size_t bytes) {
  if (bytes > kMaxGrammarBytes)
    fields.Fail(name, absl::StrCat("is longer than ", kMaxGrammarBytes, " bytes"));
}

Json ReadResponseFormat(RequestFields& fields) {
  const std::string type = fields.String("response_format.type").value_or("text");
  if (type == "text") return nullptr;
  if (type != "json_object" && type != "json_schema") {
    fields.Fail("response_format.type", "must be text, json_object or json_schema");
  }
  Json schema = ReadSchema(fields, "response_format.json_schema.schema");
  if (schema.is_null()) schema = ReadSchema(fields, "response_format.schema");  // llama-server's place.
  if (schema.is_null() && type == "json_schema")
    fields.Fail("response_format.json_schema.schema", "is required");
  return schema.empty() && type == "json_object" ? AnyObjectSchema() : schema;
}

}  // namespace

OutputFormat ReadOutputFormat(RequestFields& fields) {
  OutputFormat format{.schema = ReadResponseFormat(fields),
                      .strict = fields.Bool("response_format.json_schema.strict").value_or(false),
                      .grammar = fields.String("grammar").value_or("")};
  CheckSize(fields, "grammar", format.grammar.size());
  if (Json schema = ReadSchema(fields, "json_schema"); !schema.is_null()) {
    if (!format.schema.is_null()) fields.Fail("json_schema", "cannot be combined with response_format");
    format.schema = std::move(schema);
  }
  if (!format.schema.is_null() && !format.grammar.empty()) {
    fields.Fail("grammar", "cannot be combined with response_format or json_schema");
  }
  return format;
}

Json ReadSchema(RequestFields& fields, std::string_view name) {
  Json schema = fields.TakeObject(name);
  CheckSize(fields, name, Serialize(schema).size());
  if (!fields.status().ok()) return nullptr;
  return schema;
}

Json AnyObjectSchema() { return {{"type", "object"}, {"additionalProperties", true}}; }

}  // namespace iskra
