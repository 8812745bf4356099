#include "server/grammar/reply_grammar.h"

#include <algorithm>
#include <map>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "nlohmann/json.hpp"
#include "server/grammar/call_rules.h"
#include "server/grammar/grammar_cache.h"
#include "server/grammar/grammar_matcher.h"
#include "server/parsers/parser_options.h"
#include "spdlog/spdlog.h"

namespace iskra {
namespace {

using Json = nlohmann::ordered_json;
using SharedRules = std::shared_ptr<const schema::Rules>;

// Each schema has its own, so that a slow one costs the others nothing.
constexpr std::chrono::seconds kSchemaTime{2};
constexpr int64_t kSchemaBytes = 256 << 20;

// The schema of a function's arguments, which are an object whatever it says.
Json ArgumentsSchema(const Json& function) {
  Json schema = function.value("parameters", Json());
  if (!schema.is_object()) schema = Json::object();
  schema["type"] = "object";
  // Else a model would invent parameters for a function that has none.
  if (schema.size() == 1) schema["additionalProperties"] = false;
  return schema;
}

bool IsStrict(const Json& function) { return function.value("strict", Json()) == true; }

absl::Status AsRefusal(const absl::Status& status, std::string_view subject) {
  if (!IsRefusal(status)) return status;
  return absl::InvalidArgumentError(absl::StrCat(subject, " cannot be compiled: ", status.message()));
}

// What may stand before the answer or the calls, each followed by `after`.
std::vector<std::string> Openings(const ParserOptions& reply, std::string_view after) {
  std::vector<std::string> openings = {std::string(after)};
  const ThoughtSyntax* thoughts = reply.syntax.thoughts;
  if (thoughts == nullptr || reply.start == ReplyStart::kInAnswer) return openings;
  for (int lines = 0; lines <= (thoughts->after_close.empty() ? 2 : 0); ++lines) {
    openings.push_back(absl::StrCat(thoughts->open, thoughts->close, thoughts->after_close,
                                    std::string(lines, '\n'), after));
  }
  return openings;
}

class ReplyCompiler {
 public:
  ReplyCompiler(const ReplyDemands& demands, const ParserOptions& reply, const Tokenizer& tokenizer,
                GrammarCache& cache, const WorkBudget& budget)
      : demands_(demands), reply_(reply), tokenizer_(tokenizer), cache_(cache), budget_(budget) {}

  absl::StatusOr<ReplyGrammar> Compile() {
    result_.is_free_text = !demands_.must_call && demands_.schema == nullptr && demands_.gbnf.empty();
    if (!reply_.tools.empty()) RETURN_IF_ERROR(AddCalls());
    if (result_.is_free_text && options_.options.empty()) return ReplyGrammar();
    if (!demands_.must_call && !result_.is_free_text) RETURN_IF_ERROR(AddAnswer());
    if (!options_.options.empty()) {
      rules_->root = rules_->Add(std::move(options_));
      grammar_.rules = rules_;
      grammar_.scope = absl::HashOf(scope_);
      grammar_.masks = cache_.masks(tokenizer_);
    }
    result_.grammar = std::make_shared<const Grammar>(std::move(grammar_));
    return std::move(result_);
  }

 private:
  // `syntax` and `types` are null for an answer, and `syntax` for arguments as the client gets them.
  absl::StatusOr<SharedRules> Schema(const Json& schema, const CallSyntax* syntax,
                                     const ParameterTypes* types, bool strict, std::string_view subject) {
    const std::string key =
        absl::StrCat(types != nullptr ? "arguments " : "answer ", absl::Hex(syntax), " ", schema.dump());
    const auto compiled = cache_.Get(scope_ + key, budget_, [&]() -> absl::StatusOr<GrammarCache::Compiled> {
      const schema::Notation notation = syntax != nullptr ? ArgumentNotation(*syntax, *types)
                                                          : schema::Notation{.any_order = types != nullptr};
      ASSIGN_OR_RETURN(auto rules,
                       CompileSchema(schema, notation, {budget_.check, kSchemaTime, kSchemaBytes}));
      return GrammarCache::Compiled{.schema = std::move(rules)};
    });
    RETURN_IF_ERROR(AsRefusal(compiled.status(), subject));
    const std::string& keyword = compiled->schema.unenforced;
    if (!keyword.empty() && strict) {
      return absl::InvalidArgumentError(absl::StrCat(
          subject, " uses ", keyword, ", which cannot be enforced; remove it or turn strict off"));
    }
    if (!keyword.empty()) spdlog::warn("{} uses {}, which is not enforced", subject, keyword);
    rules_->Borrow(compiled->schema.rules);
    return compiled->schema.rules;
  }

  absl::StatusOr<SharedRules> Arguments(const Json& function, const std::string& name,
                                        const CallSyntax* syntax) {
    RETURN_IF_ERROR(budget_.check());
    const std::string subject = absl::StrCat("the schema of the function ", absl::Utf8SafeCEscape(name));
    const Json schema = ArgumentsSchema(function);
    const size_t bytes = schema.dump().size();
    absl::StatusOr<SharedRules> rules;
    if (bytes > kMaxGrammarBytes) {
      rules =
          absl::InvalidArgumentError(absl::StrCat(subject, " is longer than ", kMaxGrammarBytes, " bytes"));
    } else if (ThreadCpuTime() - start_ > budget_.cpu_time || rule_bytes_ > budget_.bytes) {
      rules = absl::InvalidArgumentError(absl::StrCat(subject, " comes after too many others"));
    } else {
      rules = Schema(schema, syntax, &reply_.tools.find(name)->second, IsStrict(function), subject);
    }
    if (rules.ok()) rule_bytes_ += (*rules)->bytes();
    if (IsStrict(function) || !IsRefusal(rules.status())) return rules;
    spdlog::warn("{} is not enforced", subject);
    const ParameterTypes any;
    return Schema({{"type", "object"}, {"additionalProperties", true}}, syntax, &any, false, subject);
  }

  absl::Status AddCalls() {
    const CallSyntax& syntax = *reply_.syntax.calls;
    std::vector<FunctionRules> functions;
    std::map<std::string, SharedRules, std::less<>> checks;
    for (const Json& tool : *demands_.tools) {
      const Json& function = tool["function"];
      const std::string name = function["name"];
      if (!reply_.tools.contains(name) || (result_.is_free_text && !IsStrict(function))) continue;
      if (!result_.masked_functions.insert(name).second) continue;
      ASSIGN_OR_RETURN(const SharedRules arguments, Arguments(function, name, &syntax));
      functions.push_back({name, arguments->root});
      if (!result_.is_free_text) continue;
      ASSIGN_OR_RETURN(checks[name], Arguments(function, name, nullptr));
    }
    if (!result_.is_free_text) {
      AddOption("", CallsRule(syntax, functions, reply_.parallel_calls, *rules_));
      return absl::OkStatus();
    }
    if (functions.empty()) return absl::OkStatus();
    result_.check_call = std::bind_front(CheckCall, std::move(checks));
    const auto watch = [&] { options_.options.push_back(WatchedTextRule(syntax, functions, *rules_)); };
    return AsRefusal(WorkBudget(budget_).Run(watch), "the list of strict functions");
  }

  static absl::Status CheckCall(const std::map<std::string, SharedRules, std::less<>>& checks,
                                std::string_view name, std::string_view arguments) {
    const auto rules = checks.find(name);
    bool valid = rules == checks.end();
    const absl::Status status = WorkBudget().Run([&] {
      valid = valid || MayEnd(Advance(StartStacks(*rules->second), absl::StripAsciiWhitespace(arguments)));
    });
    if (valid) return status;
    return absl::InternalError(absl::StrCat("the model called the strict function ", name,
                                            " in an unusual form, with arguments that may break its schema"));
  }

  absl::Status AddAnswer() {
    const bool marked = reply_.syntax.calls != nullptr && reply_.start != ReplyStart::kInAnswer;
    const std::string_view before = marked ? reply_.syntax.calls->before_answer : "";
    if (demands_.schema != nullptr) {
      ASSIGN_OR_RETURN(const SharedRules answer,
                       Schema(*demands_.schema, nullptr, nullptr, demands_.strict, "the JSON schema"));
      AddOption(before, answer->root);
      return absl::OkStatus();
    }
    const std::vector<std::string> openings = Openings(reply_, before);
    const std::string key = absl::StrCat("gbnf ", Json(openings).dump(), demands_.gbnf);
    const auto compiled = cache_.Get(scope_ + key, budget_, [&]() -> absl::StatusOr<GrammarCache::Compiled> {
      ASSIGN_OR_RETURN(Gbnf gbnf,
                       CompileGbnf(openings, demands_.gbnf, cache_.gbnf_vocabulary(tokenizer_), budget_));
      return GrammarCache::Compiled{.gbnf = std::move(gbnf)};
    });
    if (compiled.ok()) grammar_.gbnf = compiled->gbnf;
    return AsRefusal(compiled.status(), "grammar");
  }

  void AddOption(std::string_view before, const schema::Rule* rule) {
    for (const std::string& opening : Openings(reply_, before))
      options_.options.push_back(rules_->Join({rules_->Bytes(opening), rule}));
  }

  const ReplyDemands& demands_;
  const ParserOptions& reply_;
  const Tokenizer& tokenizer_;
  GrammarCache& cache_;
  const WorkBudget& budget_;
  const std::chrono::nanoseconds start_ = ThreadCpuTime();
  const std::string scope_ = absl::StrCat(demands_.cache_scope.size(), ":", demands_.cache_scope);
  int64_t rule_bytes_ = 0;

  std::shared_ptr<schema::Rules> rules_ = std::make_shared<schema::Rules>();
  schema::Choice options_;
  Grammar grammar_;
  ReplyGrammar result_;
};

}  // namespace

absl::StatusOr<ReplyGrammar> CompileReplyGrammar(const ReplyDemands& demands, const ParserOptions& reply,
                                                 const Tokenizer& tokenizer, GrammarCache& cache,
                                                 const WorkBudget& budget) {
  return ReplyCompiler(demands, reply, tokenizer, cache, budget).Compile();
}

absl::StatusOr<std::string> CheckAnswerFormat(const ReplyDemands& demands) {
  if (demands.schema == nullptr) {
    RETURN_IF_ERROR(CheckGbnf(demands.gbnf));
    return "";
  }
  ASSIGN_OR_RETURN(
      const schema::CompiledSchema compiled,
      schema::CompileSchema(*demands.schema, {}, {.cpu_time = kSchemaTime, .bytes = kSchemaBytes}));
  return compiled.unenforced;
}

}  // namespace iskra
