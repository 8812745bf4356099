#include "engine/draft/draft_policy.h"

#include <bit>
#include <cstdlib>
#include <queue>
#include <utility>

namespace iskra {
namespace {

constexpr size_t kSamples = 5;
constexpr double kSequenceDecay = 0.9;
constexpr double kOverallDecay = 0.95;
constexpr double kProbeDecay = 0.6;   // Probes are far apart, so what came before one is old.
constexpr double kOverallWeight = 3;  // A sequence starts as if with this many drafts like everyone's.
constexpr double kLeastGain = 1.03;
constexpr double kProbeShare = 0.015;
constexpr int kProbeTokens = 2;
constexpr int kRoundsPerPlainStep = 64;

void Fade(DraftRecord& record, double decay) {
  record.tried *= decay;
  record.accepted *= decay;
}

}  // namespace

void DraftPolicy::Estimate::Add(double value) {
  if (values_.size() == kSamples) values_.erase(values_.begin());
  values_.push_back(value);
}

double DraftPolicy::Estimate::Or(double prior) const {
  if (values_.empty()) return prior;
  std::vector<double> sorted = values_;
  std::ranges::sort(sorted);
  return sorted[(sorted.size() - 1) / 2];
}

DraftPolicy::Costs& DraftPolicy::CostsAt(const StepLoad& load) {
  return costs_[std::min<size_t>(std::bit_width(load.sequences - 1U), costs_.size() - 1)];
}

double DraftPolicy::Acceptance(const DraftRecord& record) const {
  return (record.accepted + kOverallWeight * overall_.accepted / overall_.tried) /
         (record.tried + kOverallWeight);
}

bool DraftPolicy::KnowsPlainStep(const StepLoad& load) const {
  return std::abs(load.sequences - plain_load_.sequences) <= plain_load_.sequences / 4 &&
         std::abs(load.depth - plain_load_.depth) <= plain_load_.depth / 4 + 1024;
}

void DraftPolicy::Choose(std::span<DraftCandidate> candidates, const StepLoad& load,
                         absl::FunctionRef<int(int)> passes) {
  // Costs are measured against a plain step, so some must be taken.
  if (candidates.empty() || load.sequences >= kMostRows || !KnowsPlainStep(load) ||
      plain_seconds_.count() < 2 || rounds_since_plain_ >= kRoundsPerPlainStep) {
    return;
  }
  probing_ = !ChooseBest(candidates, load, passes);
  if (probing_ && probe_debt_ <= 0) ChooseProbe(candidates, load);
  ++rounds_;
  for (const DraftCandidate& candidate : candidates) {
    if (candidate.length > 0) candidate.record->last_round = rounds_;
  }
}

// Takes drafts in the order of their chance to stand, as far as gives the best rate.
bool DraftPolicy::ChooseBest(std::span<DraftCandidate> candidates, const StepLoad& load,
                             absl::FunctionRef<int(int)> passes) {
  const double row_cost = CostsAt(load).row.Or(0.3 / (load.sequences + 9));
  const double pass_cost = CostsAt(load).pass.Or(0.1);
  std::priority_queue<std::pair<double, size_t>> next;
  for (size_t i = 0; i < candidates.size(); ++i) next.emplace(Acceptance(*candidates[i].record), i);

  std::vector<size_t> order;
  size_t best = 0;
  double best_rate = kLeastGain * load.sequences;
  double tokens = load.sequences;
  for (int longest = 0; !next.empty() && load.sequences + std::ssize(order) < kMostRows;) {
    const auto [chance, index] = next.top();
    next.pop();
    DraftCandidate& candidate = candidates[index];
    order.push_back(index);
    longest = std::max(longest, ++candidate.length);
    if (candidate.length < candidate.most) next.emplace(chance * Acceptance(*candidate.record), index);
    tokens += chance;
    const double rate =
        tokens / (1 + pass_cost * passes(longest) + row_cost * static_cast<double>(order.size()));
    if (rate <= best_rate) continue;
    best_rate = rate;
    best = order.size();
  }
  for (const size_t index : std::span(order).subspan(best)) --candidates[index].length;
  return best > 0;
}

// The one that has waited longest tests acceptance, and those with good records test the costs.
void DraftPolicy::ChooseProbe(std::span<DraftCandidate> candidates, const StepLoad& load) {
  int rows = kMostRows - load.sequences;
  const auto probe = [&](DraftCandidate& candidate) {
    candidate.length = std::min({kProbeTokens, candidate.most, rows});
    rows -= candidate.length;
  };
  probe(*std::ranges::min_element(candidates, {},
                                  [](const DraftCandidate& one) { return one.record->last_round; }));
  for (DraftCandidate& candidate : candidates) {
    if (candidate.length == 0 && Acceptance(*candidate.record) > 0.5) probe(candidate);
    Fade(*candidate.record, kProbeDecay);
  }
  if (overall_.tried > 1) Fade(overall_, kProbeDecay);
}

void DraftPolicy::NoteVerdict(DraftRecord& record, int drafted, int accepted) {
  const auto note = [&](DraftRecord& counts, double decay) {
    Fade(counts, decay);
    counts.tried += std::min(accepted + 1, drafted);
    counts.accepted += accepted;
  };
  note(record, kSequenceDecay);
  note(overall_, kOverallDecay);
}

void DraftPolicy::NoteTimes(const RoundTimes& times) {
  // The first step with some number of rows may also load kernels and record a graph.
  const int rows = std::min(times.load.sequences + times.drafts, kMostRows);
  const bool first = !seen_rows_[rows];
  seen_rows_[rows] = true;
  if (times.passes == 0) {
    if (!KnowsPlainStep(times.load)) {
      plain_seconds_ = {};
      plain_load_ = times.load;
    }
    plain_seconds_.Add(times.step_seconds);
    rounds_since_plain_ = 0;
    probe_debt_ = std::max(probe_debt_ - kProbeShare, 0.0);
    return;
  }
  ++rounds_since_plain_;
  const double plain = plain_seconds_.Or(0);
  if (plain <= 0) return;
  const double drafting = times.draft_seconds / plain;
  const double verifying = std::max(times.step_seconds / plain - 1, 0.0);
  if (probing_) probe_debt_ += drafting + verifying;
  if (times.drafts == 0 || first) return;
  CostsAt(times.load).pass.Add(drafting / times.passes);
  CostsAt(times.load).row.Add(verifying / times.drafts);
}

}  // namespace iskra
