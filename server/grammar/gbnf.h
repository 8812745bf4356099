// GBNF grammars, which xgrammar compiles and follows. Its patch makes it report to the WorkBudget.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "loader/tokenizer/tokenizer.h"
#include "server/grammar/work_budget.h"

namespace xgrammar {
class CompiledGrammar;
class GrammarMatcher;
class TokenizerInfo;
}  // namespace xgrammar

namespace iskra {

struct Gbnf {
  std::shared_ptr<const xgrammar::CompiledGrammar> grammar;
  size_t bytes = 0;
};

std::shared_ptr<const xgrammar::TokenizerInfo> GbnfVocabulary(const Tokenizer& tokenizer);

// For one of `openings`, and then the text of `source`. These fail as WorkBudget::Run does.
absl::StatusOr<Gbnf> CompileGbnf(const std::vector<std::string>& openings, std::string_view source,
                                 const xgrammar::TokenizerInfo& vocabulary, WorkBudget budget);
// Whether it can be understood, at a small part of the cost.
absl::Status CheckGbnf(std::string_view source);

// Its calls must run under a WorkBudget.
class GbnfMatcher {
 public:
  explicit GbnfMatcher(const Gbnf& gbnf);
  ~GbnfMatcher();

  // Sets the bits of the tokens that may follow, and leaves the others.
  void Allow(std::span<uint32_t> mask);
  // Changes nothing if it returns false.
  bool Accept(std::string_view text);
  // Forgets the last accepted texts.
  void RollBack(int texts);

 private:
  std::unique_ptr<xgrammar::GrammarMatcher> matcher_;
  int vocabulary_size_;
};

}  // namespace iskra
