#include <numeric>
#include <random>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "gtest/gtest.h"
#include "nlohmann/json.hpp"
#include "server/parsers/reply_parser.h"

namespace iskra {
namespace {

constexpr std::string_view kHermes = R"(<think> <tool_call>{"name"})";
constexpr std::string_view kXml = "<think> <tool_call><function=f><parameter=p>";
constexpr std::string_view kLlama = R"(<|start_header_id|> "parameters")";
constexpr std::string_view kMistralList = "[TOOL_CALLS]";
constexpr std::string_view kMistralNamed = "[THINK] [TOOL_CALLS] [ARGS]";
constexpr std::string_view kChannels = "<|channel|> <|message|>";
constexpr std::string_view kDsml = "<think> ｜DSML｜ tool_calls>";
constexpr std::string_view kGemma = "<|channel>thought <|tool_call>call:";
constexpr std::string_view kGlm = "<think> <tool_call> <arg_key> <arg_value>";

constexpr std::string_view kTools =
    R"([{"function": {"name": "now"}}, {"function": {"name": "f", "parameters": {
  "$defs": {"loop": {"$ref": "#/$defs/loop"}, "id": {"type": "string"}},
  "properties": {"s": {"type": "string"}, "n": {"type": "integer"}, "b": {"type": "boolean"},
    "o": {"anyOf": [{"type": "string"}, {"type": "null"}]}, "r": {"$ref": "#/$defs/id"}, "e": {"enum": ["1", "x"]},
    "l": {"type": ["array", "null"]}, "loop": {"$ref": "#/$defs/loop"}}}}}])";

struct Case {
  std::string_view signs;
  std::string reply;
  std::string parsed;  // In Describe's notation.
  ReplyStart start = ReplyStart::kBeforeThoughts;
};

std::string Xml(std::string_view key, std::string_view value) {
  return absl::StrCat("<parameter=", key, ">\n", value, "\n</parameter>\n");
}

const std::vector<Case> kCases = {
    {kHermes, "  plain <b>é</b> <tool_ \n", "C[  plain <b>é</b> <tool_ \n]"},
    {kHermes, "\n<think>\nhm, é\n</think>\n\nyes <think>", "R[hm, é]C[yes <think>]"},
    {kHermes, "<think>\n\n</think>\n\nyes", "C[yes]"},
    {kHermes, "<think>a <tool_call> b</thi", "R[a <tool_call> b</thi]"},
    {kHermes,
     "Well.\n<tool_call>\n{\"name\": \"f\", \"arguments\": {\"s\": \"}\\\"</tool_call>\"}}\n</tool_call>\n"
     "<tool_call>{\"name\":\"now\"}</tool_call>\n",
     R"(C[Well.]N[f]A[{"s": "}\"</tool_call>"}]N[now]A[{}])"},
    {kHermes, R"(<tool_call>{"arguments": {"n": 1}, "name": "f"}</tool_call> Done.)",
     R"(N[f]A[{"n": 1}]C[ Done.])"},
    {kHermes, R"(<tool_call>{"name": "f", "arguments": "{\"n\": 1}"}</tool_call>)", R"(N[f]A[{"n": 1}])"},
    {kHermes, R"(<tool_call>{"name": "g", "arguments": {}}</tool_call>)", "N[g]A[{}]"},
    {kHermes, "a <tool_call> b </tool_call>", "C[a <tool_call> b </tool_call>]"},
    {kHermes, R"(<tool_call>{"name": "f", "arguments": {"n": 1</tool_call>)", R"(N[f]A[{"n": 1}])"},
    {kHermes, R"(<tool_call>{"name": "f", "arguments": {"s": "a)", R"(N[f]A[{"s": "a]cut)"},
    {kHermes, R"(<tool_call>{"name": "f)", R"(C[<tool_call>{"name": "f])"},
    {kXml,
     "hm\n</think>\n\nSure.\n\n<tool_call>\n<function=f>\n" + Xml("n", "12") + Xml("s", " 1\n\"é\" </p>\n") +
         Xml("b", "True") +
         "</function>\n</tool_call>\n<tool_call>\n<function=now>\n</function>\n</tool_call>",
     R"(R[hm]C[Sure.]N[f]A[{"n":12,"s":" 1\n\"é\" </p>\n","b":true}]N[now]A[{}])", ReplyStart::kInThoughts},
    {kXml,
     "<function=f>" + Xml("o", "null") + Xml("o", "7") + Xml("r", "7") + Xml("e", " 1 ") +
         Xml("l", "[1, 2]") + Xml("n", "many") + Xml("loop", "7") + Xml("other", "{}") + Xml("s", "") +
         "</tool_call>",
     R"(N[f]A[{"o":null,"o":"7","r":"7","e":"1","l":[1, 2],"n":"many","loop":7,"other":{},"s":""}])"},
    {kXml, "<tool_call>\n<function=f>\n<parameter=s>\nab", R"(N[f]A[{"s":"ab]cut)"},
    {kXml, "<tool_call>\n<function=g>\n</function>", "N[g]A[{}]"},
    {kLlama,
     R"({"name": "f", "parameters": {"n": 1}}; {"type": "function", "name": "now", "parameters": {}})",
     R"(N[f]A[{"n": 1}]N[now]A[{}])"},
    {kLlama, R"(I will. <|python_tag|>{"name": "f", "parameters": {}})", "C[I will.]N[f]A[{}]"},
    {kLlama, R"({"name": "Ada", "age": 3} {"a": {"b": 1}} {x})",
     R"(C[{"name": "Ada", "age": 3} {"a": {"b": 1}} {x}])"},
    {kMistralList,
     R"([TOOL_CALLS][{"name": "f", "arguments": {"l": [1]}, "id": "a1"}, {"name": "now", "arguments": {}}])",
     R"(N[f]A[{"l": [1]}]N[now]A[{}])"},
    {kMistralNamed, R"([THINK]hm[/THINK]So[TOOL_CALLS]f[ARGS]{"n": 1}[TOOL_CALLS]now[CALL_ID]a1[ARGS]{})",
     R"(R[hm]C[So]N[f]A[{"n": 1}]N[now]A[{}])"},
    {kMistralNamed, "[TOOL_CALLS]f[ARGS]none", "C[[TOOL_CALLS]f[ARGS]none]"},
    {kChannels,
     "<|channel|>analysis<|message|>hm<|end|><|start|>assistant<|channel|>final<|message|> a {b}\n",
     "R[hm]C[ a {b}\n]"},
    {kChannels,
     "<|channel|>commentary<|message|>First.<|end|>"
     R"(<|start|>assistant<|channel|>commentary to=functions.f <|constrain|>json<|message|>{"n": 1})",
     R"(C[First.]N[f]A[{"n": 1}])"},
    {kChannels, " to=functions.now<|channel|>commentary json<|message|>{}", "N[now]A[{}]"},
    {kChannels, "<|channel|>analysis<|message|>hm<|end|><|start|>assis", "R[hm]"},
    {kChannels, "no header", "C[no header]"},
    {kChannels, "goes on", "C[goes on]", ReplyStart::kInAnswer},
    {kDsml,
     "hm</think>\n\n<｜DSML｜tool_calls>\n<｜DSML｜invoke name=\"f\">\n"
     "<｜DSML｜parameter name=\"o\" string=\"true\">null\n</｜DSML｜parameter>\n"
     "<｜DSML｜parameter name=\"l\" string=\"false\">[1]</｜DSML｜parameter>\n</｜DSML｜invoke>\n"
     "<｜DSML｜invoke name=\"now\">\n\n</｜DSML｜invoke>\n</｜DSML｜tool_calls>",
     R"(R[hm]N[f]A[{"o":"null\n","l":[1]}]N[now]A[{}])", ReplyStart::kInThoughts},
    {kGemma,
     "<|channel>thought\nhm\n<channel|>So.<|tool_call>call:f{l:[1,None,{xml:lang:<|\"|>a,b<|\"|>},[]],r:7,"
     "s:<|\"|>\"},n:<|\"|>}<tool_call|><|tool_call>call:now{}<tool_call|>",
     R"(R[hm]C[So.]N[f]A[{"l":[1,null,{"xml:lang":"a,b"},[]],"r":"7","s":"\"},n:"}]N[now]A[{}])"},
    {kGemma, R"(<|tool_call>call:f{"s": "a, b", r: x, y}<tool_call|>)", R"(N[f]A[{"s":"a, b","r":"x, y"}])"},
    {kGemma, R"(<|tool_call>call:f{s:<|"|>int f() {})", R"(N[f]A[{"s":"int f() {}]cut)"},
    {kGlm,
     "hm</think>So<tool_call>f\n<arg_key>s</arg_key>\n<arg_value>\n1\n</arg_value>\n<arg_key>n</arg_key>"
     "<arg_value>1</arg_value></tool_call><tool_call>now</tool_call>",
     R"(R[hm]C[So]N[f]A[{"s":"\n1\n","n":1}]N[now]A[{}])", ReplyStart::kInThoughts},
    {kGlm, "</think>now\nThe <tool_call>now tag", "C[now\nThe <tool_call>now tag]", ReplyStart::kInAnswer},

    // Values that hold markers.
    {kXml, "<function=f>\n" + Xml("s", "a</parameter><parameter=n>1") + "</function>",
     R"(N[f]A[{"s":"a</parameter><parameter=n>1"}])"},
    {kXml, "<function=f>\n" + Xml("s", Xml("n", "1") + "b") + "</function>",
     R"(N[f]A[{"s":"<parameter=n>\n1\n</parameter>\nb"}])"},
    {kXml, "<function=f>\n" + Xml("s", "a\n</parameter>\n</function>\n</tool_call>\nb") + "</function>",
     R"(N[f]A[{"s":"a\n</parameter>\n</function>\n</tool_call>\nb"}])"},
    {kXml, "<function=f>\n" + Xml("s", "a\n<parameter=x>\nb") + Xml("n", "1") + "</function>",
     R"(N[f]A[{"s":"a\n<parameter=x>\nb","n":1}])"},
    {kXml, "<function=f>\n<parameter=s>\n<parameter name=\"a\">1</parameter>\n</function>\n</tool_call>",
     R"(N[f]A[{"s":"<parameter name=\"a\">1</parameter>"}])"},
    {kXml, "<function=f>\n<parameter=s>\n<parameter name=\"a\">1</parameter>\n</function>\nb",
     R"(N[f]A[{"s":"<parameter name=\"a\">1</parameter>\n</function>\nb]cut)"},

    // Miscounted markers.
    {kXml, "<function=f>\n<parameter=s>\na</parameter>\n<parameter=n>\n1</parameter>\n</function>\nDone.",
     "N[f]A[{\"s\":\"a\",\"n\":1}]C[\nDone.]"},
    {kXml,
     "<function=f\n<parameter=s\na\n</function>\n</tool_call>\n<tool_call>\n<function=f>\n" + Xml("n", "1"),
     R"(N[f]A[{"s":"a"}]N[f]A[{"n":1}])"},
    {kXml,
     "<function=f>\n" + Xml("s", "a") +
         "</function>\n</tool_call>\nAnd:\n<tool_call><function=now></function>",
     "N[f]A[{\"s\":\"a\"}]C[\nAnd:]N[now]A[{}]"},
    {kXml, R"(<tool_call><function=f>{"n": 1}</function></tool_call>)", R"(N[f]A[{"n": 1}])"},
    {kHermes, R"(<tool_call>{{"name": "f", "arguments": {"n": 1}}}<tool_call>)", R"(N[f]A[{"n": 1}])"},
    {kHermes, R"({"name": "f", "arguments": {}})", R"(C[{"name": "f", "arguments": {}}])"},
    {kChannels, "<|channel|>commentary?commentary?<|message|>a<|end|>b<|channel|>final c", "C[abc]"},
    {kChannels, "<|channel|>analysis to=functions.f<|channel|>commentary code<|message|>{}", "N[f]A[{}]"},
    {kChannels, "<|channel|>commentary to=apply_patch<|message|>*** a\n",
     R"(N[apply_patch]A[{"input":"*** a\n"}])"},

    // The part of a call that a text quotes does not swallow a real one.
    {kXml,
     "With <function=f><parameter=s> I can.\n<tool_call>\n<function=f>\n" + Xml("n", "1") + "</function>",
     R"(R[With <function=f><parameter=s> I can.]N[f]A[{"n":1}])", ReplyStart::kInThoughts},
    {kHermes, "Not <tool_call>{\"name\": \"f\", \"arguments\": {\"n\n<tool_call>{\"name\": \"now\"}",
     R"(C[Not <tool_call>{"name": "f", "arguments": {"n]N[now]A[{}])"},
};

ParserOptions OptionsFor(const Case& test) {
  static const ToolTypes kTypes = ReadToolTypes(nlohmann::ordered_json::parse(kTools));
  return {.syntax = RecogniseSyntax(test.signs), .start = test.start, .tools = kTypes};
}

// Feeds `reply` in pieces that end at `cuts`.
std::string Describe(const ParserOptions& options, std::string_view reply, std::vector<size_t> cuts = {},
                     bool at_end_token = true) {
  ReplyParser parser(std::make_shared<ParserOptions>(options));
  std::vector<Piece> pieces;
  cuts.push_back(reply.size());
  for (size_t begin = 0; const size_t end : cuts) {
    parser.Feed(reply.substr(begin, end - begin), pieces);
    begin = end;
  }
  parser.Finish(at_end_token, pieces);
  std::string text;
  for (const auto& [kind, part] : pieces) {
    absl::StrAppend(&text, std::string(1, "CRNA"[static_cast<int>(kind)]), "[", part, "]");
  }
  return parser.cut_call() ? text + "cut" : text;
}

std::vector<size_t> EveryByte(std::string_view text) {
  std::vector<size_t> cuts(text.size());
  std::iota(cuts.begin(), cuts.end(), 0);
  return cuts;
}

TEST(ReplyParser, ReadsEachFamilyWhereverItIsCut) {
  for (const Case& test : kCases) {
    const ParserOptions options = OptionsFor(test);
    ASSERT_EQ(Describe(options, test.reply, EveryByte(test.reply)), test.parsed) << test.reply;
    for (const size_t cut : EveryByte(test.reply)) {
      ASSERT_EQ(Describe(options, test.reply, {cut}), test.parsed) << test.reply << " cut at " << cut;
    }
  }
}

TEST(ReplyParser, DamagedRepliesParseAlikeWhereverTheyAreCut) {
  std::mt19937 random(8);
  for (const Case& test : kCases) {
    const ParserOptions options = OptionsFor(test);
    for (int round = 0; round < 40; ++round) {
      std::string reply = test.reply;
      for (int edit = 0; edit <= round % 3; ++edit) {
        const std::string& other = random() % 2 == 0 ? test.reply : kCases[random() % kCases.size()].reply;
        const size_t at = random() % (reply.size() + 1);
        const size_t removed = random() % 12;
        const size_t from = random() % other.size();
        reply.replace(at, removed, other.substr(from, random() % 40));
      }
      if (round % 4 == 0) reply.resize(random() % (reply.size() + 1));
      const std::string whole = Describe(options, reply);
      ASSERT_EQ(Describe(options, reply, EveryByte(reply)), whole) << reply;
      ASSERT_EQ(Describe(options, reply, {random() % (reply.size() + 1)}), whole) << reply;
    }
  }
}

TEST(ReplyParser, StreamsArgumentsAndWholeCharacters) {
  ReplyParser parser(std::make_shared<ParserOptions>(OptionsFor({kXml})));
  std::vector<Piece> pieces;
  parser.Feed("<tool_call>\n<function=f>\n<parameter=s>\nab\xC3", pieces);
  EXPECT_EQ(pieces, (std::vector<Piece>{{PieceKind::kName, "f"}, {PieceKind::kArguments, R"({"s":"ab)"}}));
  pieces.clear();
  parser.Feed("\xA9\n</para", pieces);
  EXPECT_EQ(pieces, (std::vector<Piece>{{PieceKind::kArguments, "é"}}));
}

TEST(ReplyParser, TextGoesOnStreamingAfterAQuotedCall) {
  const std::string quoted =
      "Not\n<tool_call>\n<function=f>\n" + Xml("s", "a") + "</function>\n</tool_call>\nbut";
  ReplyParser parser(
      std::make_shared<ParserOptions>(OptionsFor({.signs = kXml, .start = ReplyStart::kInThoughts})));
  std::vector<Piece> pieces;
  parser.Feed(quoted, pieces);
  EXPECT_EQ(pieces, (std::vector<Piece>{{PieceKind::kReasoning, quoted}}));
}

TEST(ReplyParser, ALimitMakesNoDoubtfulCallWhole) {
  const ParserOptions options = OptionsFor({kXml});
  const auto cut = [&](std::string_view reply) {
    return Describe(options, reply, {}, /*at_end_token=*/false);
  };
  EXPECT_EQ(cut("<function=f>\n<parameter=s>\na\n</function>"), R"(N[f]A[{"s":"a\n</function>]cut)");
  EXPECT_EQ(cut("<function=f>\n" + Xml("s", "a")), R"(N[f]A[{"s":"a"]cut)");
  EXPECT_EQ(cut("Use <function=now></function>"), "C[Use <function=now></function>]");
}

TEST(ReplyParser, AMaskedValueEndsAtTheFirstClosingMarkerThatStartsALine) {
  ParserOptions options = OptionsFor({kXml});
  options.masked = {"f"};
  EXPECT_EQ(Describe(options, "<function=f>" + Xml("s", "a</parameter><parameter=n>1") + "</function>"),
            R"(N[f]A[{"s":"a</parameter><parameter=n>1"}])");
  EXPECT_EQ(Describe(options, "<function=f>" + Xml("s", "<parameter=n>") + Xml("n", "1") + "</function>"),
            R"(N[f]A[{"s":"<parameter=n>","n":1}])");
}

TEST(ReplyParser, HonoursItsOptions) {
  const std::string reply =
      R"(<think> a </think> b<tool_call>{"name":"f"}</tool_call><tool_call>{"name":"now"})";
  ParserOptions options = OptionsFor({kHermes});
  options.parallel_calls = false;
  EXPECT_EQ(Describe(options, reply), "R[a]C[b]N[f]A[{}]");
  options.other_functions = false;
  EXPECT_EQ(Describe(options, R"(<tool_call>{"name":"g"})"), R"(C[<tool_call>{"name":"g"}])");
  options.thoughts_in_content = true;
  EXPECT_EQ(Describe(options, reply), "R[a]C[<think> a </think> b]N[f]A[{}]");
  options.thoughts_as_reasoning = false;
  options.tools.clear();
  EXPECT_EQ(Describe(options, reply, EveryByte(reply)), "C[" + reply + "]");
}

}  // namespace
}  // namespace iskra
