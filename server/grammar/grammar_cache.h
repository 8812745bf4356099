// A model's latest compiled schemas and grammars, refusals too.
#pragma once

#include <future>
#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "server/grammar/gbnf.h"
#include "server/grammar/token_masks.h"
#include "server/schema/schema_compiler.h"

namespace iskra {

// Any number of threads may use it, all with the same tokenizer. It takes no memory until they do.
class GrammarCache {
 public:
  // One of the two is set.
  struct Compiled {
    schema::CompiledSchema schema;
    Gbnf gbnf;
  };

  // Calls `compile`, unless its result is known or another thread is finding it. Stops waiting for that
  // thread when the budget's check fails.
  absl::StatusOr<Compiled> Get(const std::string& key, const WorkBudget& budget,
                               absl::FunctionRef<absl::StatusOr<Compiled>()> compile);

  std::shared_ptr<const TokenMasks> masks(const Tokenizer& tokenizer);
  const xgrammar::TokenizerInfo& gbnf_vocabulary(const Tokenizer& tokenizer);

 private:
  using Result = std::shared_future<absl::StatusOr<Compiled>>;
  struct Entry {
    std::string key;
    Result result;
    size_t bytes = 0;  // 0 while it is being compiled.
  };

  void Settle(std::list<Entry>::iterator entry, const absl::StatusOr<Compiled>& result);

  std::mutex mutex_;
  std::list<Entry> entries_;  // The latest first.
  absl::flat_hash_map<std::string_view, std::list<Entry>::iterator> by_key_;
  size_t bytes_ = 0;

  std::once_flag has_masks_;
  std::shared_ptr<const TokenMasks> masks_;
  std::once_flag has_gbnf_vocabulary_;
  std::shared_ptr<const xgrammar::TokenizerInfo> gbnf_vocabulary_;
};

// Whether a failure to compile is the fault of the schema or grammar.
inline bool IsRefusal(const absl::Status& status) {
  return absl::IsInvalidArgument(status) || absl::IsResourceExhausted(status);
}

}  // namespace iskra
