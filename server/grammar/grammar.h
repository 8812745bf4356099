// Grammars, compiled by xgrammar into token masks.
#pragma once

#include <chrono>
#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "loader/tokenizer/tokenizer.h"
#include "server/grammar/work_budget.h"

namespace xgrammar {
class CompiledGrammar;
class GrammarCompiler;
class GrammarMatcher;
class TokenizerInfo;
}  // namespace xgrammar

namespace iskra {

// What a token adds to the text that parsers and grammars read. Most control tokens add nothing.
std::string_view ParsedBytes(const Tokenizer& tokenizer, int32_t token);

// Immutable, and shared by the choices of a request.
using Grammar = std::shared_ptr<const xgrammar::CompiledGrammar>;

// One for each model. Any number of threads may use it. It takes no memory until the first grammar, and then
// keeps the latest results, refusals too.
class GrammarCompiler {
 public:
  // `format` is the JSON of an xgrammar structural tag's format. Every call must pass the same tokenizer.
  // Only work that was done for the same `scope` is reused, as the time saved tells that someone has asked
  // for it. Fails as WorkBudget::Run does.
  absl::StatusOr<Grammar> Compile(const Tokenizer& tokenizer, const std::string& format,
                                  std::string_view scope, WorkBudget& budget);

 private:
  struct Entry {
    std::string key;  // Of the scope and the format.
    absl::StatusOr<Grammar> result;
    size_t bytes = 0;
  };

  std::optional<absl::StatusOr<Grammar>> Find(const std::string& key);
  void Keep(const std::string& key, const absl::StatusOr<Grammar>& result);
  std::shared_ptr<xgrammar::GrammarCompiler> TakeCompiler(const Tokenizer& tokenizer, std::string_view scope);

  std::mutex mutex_;
  std::shared_ptr<const xgrammar::TokenizerInfo> vocabulary_;
  std::shared_ptr<xgrammar::GrammarCompiler> idle_;  // It keeps the rules that grammars have in common.
  std::string idle_scope_;
  std::list<Entry> entries_;  // The latest first.
};

// Whether Compile can understand `format`, at a small part of its cost.
absl::Status CheckFormat(const std::string& format, WorkBudget& budget);

// One choice's place in a grammar. At the grammar's end it allows the tokenizer's end tokens.
//
// With an ambiguous grammar each byte costs more time and memory than the one before, and every stream of the
// model waits for it. Past its limits the matcher gives up: its masks are empty, which ends this choice with
// an error. It then accepts everything, so that the masks after drafts are empty too.
class GrammarMatcher {
 public:
  explicit GrammarMatcher(const Grammar& grammar);
  ~GrammarMatcher();

  // `mask` may be longer or shorter than the tokenizer's vocabulary.
  void FillMask(std::span<uint32_t> mask);

  // These change nothing if the grammar does not allow it. The token is one of the tokenizer's.
  bool Accept(int32_t token);
  bool AcceptText(std::string_view text);

  // How many tokens and texts have been accepted, and a way back to an earlier count.
  int steps() const { return static_cast<int>(step_bytes_.size()); }
  void RollBackTo(int steps);

 private:
  bool WithinLimits(absl::FunctionRef<void()> work);
  bool Advance(size_t bytes, absl::FunctionRef<bool()> accept);

  Grammar grammar_;
  std::unique_ptr<xgrammar::GrammarMatcher> matcher_;  // Null once it has given up.
  std::chrono::nanoseconds time_left_;
  int64_t memory_left_;
  std::vector<int64_t> step_bytes_;
};

}  // namespace iskra
