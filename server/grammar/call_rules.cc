#include "server/grammar/call_rules.h"

#include <map>
#include <string_view>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "server/parsers/json_text.h"

namespace iskra {
namespace {

using schema::Choice;
using schema::Dfa;
using schema::PatternDfa;
using schema::Rule;

// The pattern that matches `text`.
std::string Verbatim(std::string_view text) {
  std::string pattern;
  for (const char byte : text)
    absl::StrAppend(&pattern, absl::ascii_ispunct(byte) ? "\\" : "", std::string(1, byte));
  return pattern;
}

// The texts that TypedValue reads as strings, and a few less.
Dfa PlainText(uint8_t types) {
  static constexpr std::pair<uint8_t, const char*> kSpellings[] = {
      {kJsonNull, "null|None"},
      {kJsonBoolean, "[tT]rue|[fF]alse"},
      {kJsonInteger, R"(-?(0|[1-9]\d*))"},
      {kJsonFraction, R"(-?(0|[1-9]\d*)(\.\d+([eE][+-]?\d+)?|[eE][+-]?\d+))"},
      {kJsonArray, R"(\[\s*([-\d"{\[tfn][\s\S]*)?\])"},
      {kJsonObject, R"(\{\s*("[\s\S]*)?\})"}};
  std::vector<std::string_view> others;
  for (const auto& [type, pattern] : kSpellings) {
    if ((types & type) != 0) others.emplace_back(pattern);
  }
  if (others.empty()) return Dfa::All();
  return ~PatternDfa(absl::StrCat(R"(^\s*()", absl::StrJoin(others, "|"), R"()\s*$)"));
}

std::string SpelledName(const CallSyntax& syntax, const std::string& name) {
  return syntax.form == CallForm::kObject ? EscapeJson(name) : name;
}

// How a call begins, in all spellings that a model is likely to use: LEAD name GAP, and then the arguments.
struct Header {
  std::string lead;
  std::string gap;  // A pattern.
  char first_byte = '{';
  std::string_view end;  // The marker after arguments that have no brackets.
};

Header HeaderOf(const CallSyntax& syntax) {
  constexpr const char* kSpace = R"([ \t\r\n]*)";
  switch (syntax.form) {
    case CallForm::kObject:
      return {"\"", absl::StrJoin({"\"", ",", "\"(arguments|parameters)\"", ":", ""}, kSpace)};
    case CallForm::kNameJson:
      return {std::string(syntax.spelling.before_name),
              absl::StrCat(R"((\[CALL_ID\]\w*)?)", Verbatim(syntax.name_close), kSpace)};
    case CallForm::kChannels:
      return {"to=functions.", absl::StrCat(R"(( |<\|\w+\|>)(\w| |<\|\w+\|>)*<\|message\|>|<\|message\|>)")};
    case CallForm::kNameLiteral:
      return {std::string(syntax.start), ""};
    case CallForm::kNameTags:
      return {std::string(syntax.start.empty() ? syntax.openers[0] : syntax.start),
              Verbatim(syntax.name_close) + kSpace, '<',
              syntax.tags.end.empty() ? syntax.closers[0] : syntax.tags.end};
  }
  std::unreachable();
}

}  // namespace

schema::Notation ArgumentNotation(const CallSyntax& syntax, const ParameterTypes& types) {
  const TagSyntax& tags = syntax.tags;
  schema::Notation notation{.any_order = true};
  if (tags.value_close.empty()) return notation;
  const std::string_view line = tags.values_on_own_lines ? "\n" : "";
  notation.raw_text = ~PatternDfa(absl::StrCat(line.empty() ? "" : "(^|\n)", Verbatim(tags.value_close)));
  if (syntax.form == CallForm::kNameLiteral) {
    notation.quote = tags.value_open;
    return notation;
  }
  const auto before_value = [&](std::string_view is_string) {
    return absl::StrCat(tags.marks_strings ? absl::StrCat("\" string=\"", is_string) : "", tags.key_close,
                        tags.value_open, line);
  };
  notation.key_open = tags.key_open;
  notation.before_string = before_value("true");
  notation.before_json = before_value("false");
  notation.value_close =
      absl::StrCat(line, tags.value_close, syntax.spelling.after_name.ends_with('\n') ? "\n" : "");
  notation.plain_text = [&tags, &types, known = std::map<uint8_t, Dfa>()](const std::string* key) mutable {
    const uint8_t read = tags.marks_strings ? uint8_t{kJsonText}
                         : key != nullptr   ? types.Of(*key, {})
                                            : types.others;
    if (!known.contains(read)) known[read] = PlainText(read);
    return known[read];
  };
  return notation;
}

const Rule* CallsRule(const CallSyntax& syntax, const std::vector<FunctionRules>& functions, bool parallel,
                      schema::Rules& rules) {
  const CallSpelling& spelling = syntax.spelling;
  Choice named;
  for (const auto& [name, arguments] : functions)
    named.options.push_back(
        rules.Join({rules.Bytes(absl::StrCat(SpelledName(syntax, name), spelling.after_name)), arguments}));
  schema::Rule* const after = rules.Add(Choice{{rules.Bytes(spelling.close)}});
  const Rule* calls = rules.Join({rules.Bytes(spelling.before_name), rules.Add(std::move(named)),
                                  rules.Bytes(spelling.after_arguments), after});
  if (parallel && spelling.parallel)
    std::get<Choice>(after->form).options.push_back(rules.Join({rules.Bytes(spelling.separator), calls}));
  return rules.Join({rules.Bytes(spelling.open), calls});
}

// The free text cannot get past the first byte of such arguments, so only the reading as a call is left
// there.
const Rule* WatchedTextRule(const CallSyntax& syntax, const std::vector<FunctionRules>& functions,
                            schema::Rules& rules) {
  const Header header = HeaderOf(syntax);
  const Rule* gap = rules.Add(schema::Text{{PatternDfa("^(" + header.gap + ")$")}, header.first_byte});
  std::vector<std::string> names;
  Choice named;
  for (const auto& [name, arguments] : functions) {
    names.push_back(Verbatim(SpelledName(syntax, name)));
    named.options.push_back(rules.Join({rules.Bytes(SpelledName(syntax, name)), gap, arguments}));
  }
  const Dfa free = ~PatternDfa(absl::StrCat(Verbatim(header.lead), "(", absl::StrJoin(names, "|"), ")(",
                                            header.gap, ")", Verbatim({&header.first_byte, 1})));
  schema::Rule* const after = rules.Add(Choice{{rules.Bytes("")}});
  const Rule* text = rules.Join({rules.Add(schema::Text{{free}, header.lead[0]}), after});
  std::get<Choice>(after->form)
      .options.push_back(
          rules.Join({rules.Bytes(header.lead), rules.Add(std::move(named)), rules.Bytes(header.end), text}));
  return text;
}

}  // namespace iskra
