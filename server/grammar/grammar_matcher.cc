#include "server/grammar/grammar_matcher.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "absl/strings/escaping.h"
#include "spdlog/spdlog.h"

namespace iskra {
namespace {

// Of CPU time. A usual mask takes under a millisecond.
constexpr std::chrono::seconds kMaskReserve{2};
constexpr std::chrono::milliseconds kMaskAllowance{100};

// xgrammar keeps its states for every byte of the reply. A JSON list of digits, the dearest usual text, takes
// 1.3 KB a byte.
constexpr int64_t kMatcherReserve = 32 << 20;
constexpr int64_t kMatcherAllowance = 4 << 10;

}  // namespace

GrammarMatcher::GrammarMatcher(const Grammar& grammar, std::weak_ptr<const void> reader)
    : grammar_(grammar), budget_{.cpu_time = kMaskReserve, .takes_turns = false} {
  budget_.check = [reader = std::move(reader)] {
    return reader.expired() ? absl::CancelledError() : absl::OkStatus();
  };
}

// Returns false if the matcher has given up, now or before.
bool GrammarMatcher::WithinLimits(absl::FunctionRef<void()> work) {
  if (failed_) return false;
  budget_.bytes = kMatcherReserve + kMatcherAllowance * place_.bytes;
  const absl::Status status = budget_.Run([&] {
    if (!std::exchange(started_, true)) {
      if (grammar_.rules) place_.stacks = schema::StartStacks(*grammar_.rules);
      if (grammar_.gbnf.grammar) gbnf_.emplace(grammar_.gbnf);
      place_.in_gbnf = gbnf_.has_value();
      Save();
    }
    work();
  });
  if (status.ok()) return true;
  if (!absl::IsCancelled(status))
    spdlog::warn("a grammar failed: {}", absl::Utf8SafeCEscape(status.message()));
  failed_ = true;
  gbnf_.reset();
  return false;
}

void GrammarMatcher::FillMask(std::span<uint32_t> mask) {
  std::ranges::fill(mask, 0);
  budget_.cpu_time = std::min<std::chrono::nanoseconds>(budget_.cpu_time + kMaskAllowance, kMaskReserve);
  const bool filled = WithinLimits([&] {
    if (!place_.stacks.empty()) grammar_.masks->Allow(place_.stacks, grammar_.scope, mask);
    if (place_.in_gbnf) gbnf_->Allow(mask);
  });
  if (!filled) std::ranges::fill(mask, 0);
}

bool GrammarMatcher::Accept(std::string_view text) {
  bool accepted = true;
  WithinLimits([&] {
    if (text.empty()) return;
    Place next{schema::Advance(place_.stacks, text), place_.in_gbnf && gbnf_->Accept(text), place_.gbnf_texts,
               place_.bytes + std::ssize(text)};
    next.gbnf_texts += next.in_gbnf;
    accepted = next.in_gbnf || !next.stacks.empty();
    if (accepted) place_ = std::move(next);
  });
  return accepted;
}

void GrammarMatcher::Restore() {
  if (place_.gbnf_texts > saved_.gbnf_texts)
    WithinLimits([&] { gbnf_->RollBack(place_.gbnf_texts - saved_.gbnf_texts); });
  place_ = saved_;
}

}  // namespace iskra
