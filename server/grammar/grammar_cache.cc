#include "server/grammar/grammar_cache.h"

#include <chrono>

#include "base/status_macros.h"

namespace iskra {
namespace {

constexpr size_t kCacheBytes = size_t{192} << 20;
constexpr std::chrono::milliseconds kWaitInterval{50};

}  // namespace

absl::StatusOr<GrammarCache::Compiled> GrammarCache::Get(
    const std::string& key, const WorkBudget& budget, absl::FunctionRef<absl::StatusOr<Compiled>()> compile) {
  std::unique_lock lock(mutex_);
  for (auto known = by_key_.find(key); known != by_key_.end(); known = by_key_.find(key)) {
    entries_.splice(entries_.begin(), entries_, known->second);
    const Result result = known->second->result;
    lock.unlock();
    while (result.wait_for(kWaitInterval) != std::future_status::ready) RETURN_IF_ERROR(budget.check());
    if (result.get().ok() || IsRefusal(result.get().status())) return result.get();
    lock.lock();  // The client that began it has left.
  }
  std::promise<absl::StatusOr<Compiled>> promise;
  const auto entry = entries_.insert(entries_.begin(), {key, promise.get_future()});
  by_key_[entry->key] = entry;
  lock.unlock();
  absl::StatusOr<Compiled> result = compile();
  Settle(entry, result);
  promise.set_value(result);
  return result;
}

void GrammarCache::Settle(std::list<Entry>::iterator entry, const absl::StatusOr<Compiled>& result) {
  const std::scoped_lock lock(mutex_);
  const auto drop = [&](std::list<Entry>::iterator one) {
    bytes_ -= one->bytes;
    by_key_.erase(one->key);
    return entries_.erase(one);
  };
  entry->bytes = 1024 + entry->key.size();
  if (result.ok()) entry->bytes += result->schema.rules ? result->schema.rules->bytes() : result->gbnf.bytes;
  bytes_ += entry->bytes;
  if (!result.ok() && !IsRefusal(result.status())) drop(entry);
  for (auto old = entries_.end(); bytes_ > kCacheBytes && --old != entries_.begin();) {
    if (old->bytes > 0) old = drop(old);
  }
}

std::shared_ptr<const TokenMasks> GrammarCache::masks(const Tokenizer& tokenizer) {
  std::call_once(has_masks_, [&] { masks_ = std::make_shared<const TokenMasks>(tokenizer); });
  return masks_;
}

const xgrammar::TokenizerInfo& GrammarCache::gbnf_vocabulary(const Tokenizer& tokenizer) {
  std::call_once(has_gbnf_vocabulary_, [&] { gbnf_vocabulary_ = GbnfVocabulary(tokenizer); });
  return *gbnf_vocabulary_;
}

}  // namespace iskra
