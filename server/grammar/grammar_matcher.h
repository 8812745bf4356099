// One choice's place in a grammar.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>

#include "server/grammar/gbnf.h"
#include "server/grammar/token_masks.h"

namespace iskra {

// A reply follows the rules or the GBNF. Either may be missing.
struct Grammar {
  std::shared_ptr<const schema::Rules> rules;
  std::shared_ptr<const TokenMasks> masks;
  uint64_t scope = 0;  // For TokenMasks::Allow.
  Gbnf gbnf;
};

// At the grammar's end it allows the tokenizer's end tokens.
//
// With an ambiguous grammar each byte costs more time and memory than the one before. Past its limits, or
// once `reader` is gone, the matcher gives up: its masks are empty, which ends this choice with an error. It
// then accepts everything, so that the masks after drafts are empty too.
class GrammarMatcher {
 public:
  // The grammar must outlive it.
  GrammarMatcher(const Grammar& grammar, std::weak_ptr<const void> reader);

  // `mask` may be longer or shorter than the tokenizer's vocabulary.
  void FillMask(std::span<uint32_t> mask);

  // Changes nothing if the grammar does not allow it.
  bool Accept(std::string_view text);

  // Restore forgets what has been accepted since Save.
  void Save() { saved_ = place_; }
  void Restore();

 private:
  struct Place {
    schema::Stacks stacks;
    bool in_gbnf = false;
    int gbnf_texts = 0;
    int64_t bytes = 0;
  };

  bool WithinLimits(absl::FunctionRef<void()> work);

  const Grammar& grammar_;
  WorkBudget budget_;
  bool started_ = false;
  bool failed_ = false;
  std::optional<GbnfMatcher> gbnf_;
  Place place_;
  Place saved_;
};

}  // namespace iskra
