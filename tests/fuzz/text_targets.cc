// The parsers of presets, templates, replies and the hub's headers.
#include <memory>
#include <vector>

#include "absl/log/check.h"
#include "loader/hub/retry_after.h"
#include "nlohmann/json.hpp"
#include "server/jinja/template.h"
#include "server/jinja/values/from_json.h"
#include "server/parsers/reply_parser.h"
#include "server/settings/presets.h"
#include "tests/fuzz/targets.h"

namespace iskra {
namespace {

constexpr std::string_view kFuzzTools =
    R"([{"function": {"name": "now"}}, {"function": {"name": "f", "parameters": {
  "properties": {"s": {"type": "string"}, "n": {"type": "number"}, "l": {"type": ["array", "null"]},
  "e": {"enum": ["x"]}}}}}])";

std::vector<Piece> ParseInSteps(const ParserOptions& options, std::string_view reply, size_t step,
                                bool at_end_token) {
  ReplyParser parser(std::make_shared<ParserOptions>(options));
  std::vector<Piece> pieces;
  for (size_t at = 0; at < reply.size(); at += step) parser.Feed(reply.substr(at, step), pieces);
  parser.Finish(at_end_token, pieces);
  // Thoughts that go out as content too alternate with it, as often as the text was cut.
  std::vector<Piece> joined;
  for (const bool reasoning : {true, false}) {
    for (const Piece& piece : pieces) {
      if ((piece.kind == PieceKind::kReasoning) == reasoning) AddPiece(piece.kind, piece.text, joined);
    }
  }
  return joined;
}

}  // namespace

void FuzzWait(std::string_view input) {
  const auto [retry_after, rate_limit] = SplitAtZero(input);
  CHECK(AskedWait(retry_after, rate_limit, absl::UnixEpoch()).value_or(absl::ZeroDuration()) >=
        absl::ZeroDuration());
}

void FuzzIni(std::string_view input) { ParsePresets(input, "models.ini").IgnoreError(); }

void FuzzJinja(std::string_view input) {
  const auto [source, json] = SplitAtZero(input);
  const absl::StatusOr<jinja::Template> program = jinja::Template::Parse(source);
  if (!program.ok()) return;
  const absl::StatusOr<jinja::Value> variables = jinja::ParseJson(json.starts_with('{') ? json : "{}");
  if (!variables.ok()) return;
  const absl::StatusOr<jinja::Text> text = program->Render(variables->dict());
  if (!text.ok()) return;
  const PromptText prompt = text->ToPrompt();
  size_t end = 0;
  for (const ByteRange& range : prompt.user_ranges) {
    CHECK(end <= range.begin && range.begin <= range.end && range.end <= prompt.text.size());
    end = range.end;
  }
}

void FuzzReply(std::string_view input) {
  if (input.size() < 2) return;
  const auto bits = static_cast<uint8_t>(input[0]);
  const auto more = static_cast<uint8_t>(input[1]);
  const auto [markers, reply] = SplitAtZero(input.substr(2));
  ParserOptions options{.syntax = RecogniseSyntax(markers),
                        .start = static_cast<ReplyStart>(bits % 4 % 3),
                        .other_functions = (more & 1) == 0,
                        .calls_after_text = (more & 2) == 0,
                        .parallel_calls = (bits & 4) == 0,
                        .thoughts_as_reasoning = (bits & 8) == 0,
                        .thoughts_in_content = (bits & 16) != 0};
  // The server offers tools, and starts in thoughts, only where there is a syntax for them.
  if (options.syntax.calls == nullptr) options.syntax.calls = &HermesCalls();
  if (options.syntax.thoughts == nullptr) options.start = ReplyStart::kInAnswer;
  static const ToolTypes kTools = ReadToolTypes(nlohmann::ordered_json::parse(kFuzzTools));
  if ((bits & 32) == 0) options.tools = kTools;
  if ((more & 4) != 0) options.masked = {"f"};
  const bool at_end_token = (more & 8) == 0;
  const std::vector<Piece> whole = ParseInSteps(options, reply, reply.size(), at_end_token);
  CHECK(ParseInSteps(options, reply, 1, at_end_token) == whole);
  CHECK(ParseInSteps(options, reply, 2 + bits / 64, at_end_token) == whole);
  PieceKind last = PieceKind::kContent;
  for (const auto& [kind, text] : whole) {
    CHECK(kind != PieceKind::kName || options.tools.contains(text) ||
          (options.other_functions && !options.tools.empty()));
    CHECK(kind != PieceKind::kArguments || last == PieceKind::kName);
    last = kind;
  }
}

void FuzzToolTypes(std::string_view input) {
  const auto [key, schema] = SplitAtZero(input);
  nlohmann::ordered_json tools = {{{"function", {{"name", "f"}}}}};
  tools[0]["function"]["parameters"] =
      nlohmann::ordered_json::parse(schema.substr(0, 4096), nullptr, /*allow_exceptions=*/false);
  const ParameterTypes parameters = ReadToolTypes(tools).at("f");
  CHECK_NE(parameters.Of(key, {}), 0);
  for (const auto& [name, parameter] : parameters.named)
    CHECK_NE(parameters.Of(name, {{std::string(key), "x"}}), 0);
}

}  // namespace iskra
