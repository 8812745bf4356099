// Origins, errors and limits. tests/templates compares the language itself with Python's jinja2.
#include "server/jinja/template.h"

#include <string>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "server/jinja/values/from_json.h"

namespace iskra::jinja {
namespace {

using ::testing::HasSubstr;

// The output with a user's bytes in «», or the error.
std::string Render(std::string_view source) {
  const absl::StatusOr<Template> parsed = Template::Parse(source);
  if (!parsed.ok()) return std::string(parsed.status().message());
  const absl::StatusOr<Value> variables = ParseJson(R"({"u": " a,é ", "n": 7, "d": {"k": ["v\n", 1.5]}})");
  const absl::StatusOr<Text> text = parsed->Render(variables->dict());
  if (!text.ok()) return std::string(text.status().message());
  PromptText prompt = text->ToPrompt();
  for (auto range = prompt.user_ranges.rbegin(); range != prompt.user_ranges.rend(); ++range) {
    prompt.text.insert(range->end, "»").insert(range->begin, "«");
  }
  return prompt.text;
}

std::string Repeated(std::string_view part, int count) {
  return std::string(Text(part).Repeat(count).view());
}

TEST(JinjaOrigin, SurvivesEveryOperation) {
  const std::pair<std::string, std::string> cases[] = {
      {"'<' + u ~ '>'", "<« a,é »>"},
      {"('<' + u + '>')[3:]", "«,é »>"},
      {"('<' + u)[::-1]", "« é,a »<"},
      {"('<' + u + '>').split(',')|join('|')", "<« a»|«é »>"},
      {"u.partition(',')[1]", "«,»"},
      {"u.replace(',', '<t>')", "« a»<t>«é »"},
      {"'<x>'|replace('x', u)", "<« a,é »>"},
      {"u|trim|upper ~ 'b'|upper", "«A,É»B"},
      {"(u|trim) * 2", "«a,éa,é»"},
      {"u|list|last", "« »"},
      {"d|tojson", R"({"«k»": ["«v\n»", «1.5»]})"},
      {"{'<t>': u}|tojson(ensure_ascii=true)", R"({"<t>": "« a,\u00e9 »"})"},
      {"[1, 2]|tojson(separators=(u, ':'))", "[1« a,é »2]"},
      {"d", R"({'«k»': ['«v\n»', «1.5»]})"},
      {"d|dictsort|map('first')|join", "«k»"},
      {"'<%s|%d>' % (u, n)", "<« a,é »|«7»>"},
      {"'<{}>'.format(u)", "<« a,é »>"},
      {"(u + '{}').format('t')", "« a,é »t"},
      {"'t'.center(3, u[1])", "«a»t«a»"},
      {"'<|' ~ (n + 1) ~ '|' ~ 2 ~ '|>'", "<|«8»|2|>"},
      {"strftime_now(u)", "« a,é »"},
      {"u|safe + '<'", "« a,é »&lt;"},
      {"(d|tojson|from_json).k[0]|trim", "«v»"},
  };
  for (const auto& [expression, expected] : cases) EXPECT_EQ(Render("{{ " + expression + " }}"), expected);
}

TEST(JinjaOrigin, SurvivesMacrosAndBlocks) {
  EXPECT_EQ(Render("{% macro m(x) %}<{{ x }}>{% endmacro %}{% set b | trim %} {{ m(u) }}{% endset %}{{ b }}"),
            "<« a,é »>");
}

TEST(JinjaErrors, NameTheLineAndTheCause) {
  EXPECT_EQ(Render("a\n{% if u %}\nb"), "the template has a syntax error: line 2: this block has no 'endif'");
  EXPECT_THAT(Render("\n\n{% include 'x' %}"), HasSubstr("line 3: unknown or misplaced tag 'include'"));
  EXPECT_EQ(Render("\n{{ d.absent.x }}"), "the template failed at line 2: 'absent' is undefined");
  EXPECT_EQ(Render("{{ raise_exception('Roles must alternate') }}"), "Roles must alternate");
}

TEST(JinjaLimits, StopRunawayTemplates) {
  const std::string forever = "{% set ns = namespace(x='a') %}{% for i in range(10 ** 15) %}";
  EXPECT_THAT(Render(forever + "{% if i %}{% endif %}{% endfor %}"), HasSubstr("too many steps"));
  EXPECT_THAT(Render(forever + "{% set ns.x = ns.x + ns.x %}{% endfor %}"), HasSubstr("too much memory"));
  EXPECT_THAT(Render(forever + "{{ 'a' * 999 }}{% endfor %}"), HasSubstr("rendering"));
  EXPECT_THAT(Render(forever + "{% set ns.x = [ns.x] %}{% endfor %}"), HasSubstr("nested too deeply"));
  EXPECT_THAT(Render("{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}"), HasSubstr("too deep"));
  EXPECT_THAT(Render("{{ 9 ** 99 }}"), HasSubstr("exceeds 64 bits"));
}

TEST(JinjaLimits, RefuseDeepSyntax) {
  for (const std::string_view opening : {"(", "[", "not ", "-", "u.", "u|", "1 if u else "}) {
    EXPECT_THAT(Render("{{ " + Repeated(opening, 50'000) + "u }}"), HasSubstr("too deep")) << opening;
  }
  EXPECT_THAT(Render(Repeated("{% if u %}", 50'000)), HasSubstr("too deep"));
  EXPECT_EQ(Render(Repeated(Repeated("{% if u %}", 128) + "a" + Repeated("{% endif %}", 128), 2)), "aa");
}

TEST(JinjaLimits, CyclesAndChainsAreSafe) {
  EXPECT_THAT(Render("{% set a = [] %}{{ a.append(a) }}{{ a }}"), HasSubstr("too deep"));
  EXPECT_EQ(
      Render("{% set head = [] %}{% set ns = namespace(tail=head) %}{% for i in range(50000) %}"
             "{% set next = [] %}{% set _ = ns.tail.append(next) %}{% set ns.tail = next %}{% endfor %}ok"),
      "ok");
  EXPECT_THAT(Render("{% set ns = namespace(x=0) %}{% for i in range(50000) %}{% set a = [] %}"
                     "{% set _ = a.append(ns.x) %}{% set ns.x = a + [] %}{% endfor %}"),
              HasSubstr("nested too deeply"));
  EXPECT_THAT(Render("{% set ns = namespace() %}{% with %}{% macro m() %}{% endmacro %}{% set ns.m = m %}"
                     "{% endwith %}{{ ns.m() }}"),
              HasSubstr("after the end of the block"));
}

// Each of these would exceed the limit on steps if it took quadratic time.
TEST(JinjaCost, GrowingAValueIsLinear) {
  EXPECT_EQ(
      Render("{% set ns = namespace(s='', l=[]) %}{% for i in range(30000) %}{% set ns.s = ns.s + u + '.' %}"
             "{% set ns.l = ns.l + [i] %}{% endfor %}{{ ns.s|length }} {{ ns.l|length }}"),
      "180000 30000");
}

TEST(JinjaCost, ASearchWithAFlagIsLinear) {
  EXPECT_EQ(
      Render("{% for i in range(10000) %}{% set ns = namespace(found=false) %}{% for j in range(i, -1, -1) %}"
             "{% if not ns.found %}{% set ns.found = j <= i %}{% endif %}{% endfor %}{% endfor %}ok"),
      "ok");
}

}  // namespace
}  // namespace iskra::jinja
