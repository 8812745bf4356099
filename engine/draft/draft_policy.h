// How many tokens to draft for each sequence: those that give the most tokens a second, by the acceptance and
// the times that were measured. While none pay, a small share of the time goes to finding out if that
// changes.
#pragma once

#include <algorithm>
#include <array>
#include <bitset>
#include <cstdint>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"

namespace iskra {

// Of drafts that came after none but accepted ones. Older ones count less.
struct DraftRecord {
  double tried = 0;
  double accepted = 0;
  int64_t last_round = 0;
};

struct DraftCandidate {
  DraftRecord* record = nullptr;
  int most = 0;
  int length = 0;  // The policy's choice.
};

struct StepLoad {
  int sequences = 0;
  int64_t depth = 0;  // Summed over them.
};

// A step of generated rows, and the drafting before it.
struct RoundTimes {
  StepLoad load;
  int drafts = 0;
  int passes = 0;  // The drafter's, or 0 if it was not asked.
  double draft_seconds = 0;
  double step_seconds = 0;
};

class DraftPolicy {
 public:
  // `passes` is Drafter::Passes.
  void Choose(std::span<DraftCandidate> candidates, const StepLoad& load, absl::FunctionRef<int(int)> passes);

  void NoteVerdict(DraftRecord& record, int drafted, int accepted);
  void NoteTimes(const RoundTimes& times);

 private:
  // More rows are further tiles of the matvec, which cost as much as further steps.
  static constexpr int kMostRows = 64;

  // The median of the latest few, since any step may be held up.
  class Estimate {
   public:
    void Add(double value);
    double Or(double prior) const;
    int count() const { return static_cast<int>(values_.size()); }

   private:
    std::vector<double> values_;
  };

  // In plain steps.
  struct Costs {
    Estimate row;
    Estimate pass;
  };

  Costs& CostsAt(const StepLoad& load);
  double Acceptance(const DraftRecord& record) const;
  bool KnowsPlainStep(const StepLoad& load) const;
  bool ChooseBest(std::span<DraftCandidate> candidates, const StepLoad& load,
                  absl::FunctionRef<int(int)> passes);
  void ChooseProbe(std::span<DraftCandidate> candidates, const StepLoad& load);

  DraftRecord overall_{.tried = 2, .accepted = 1.2};
  std::array<Costs, 7> costs_;  // By the logarithm of the number of sequences.
  std::bitset<kMostRows + 1> seen_rows_;
  Estimate plain_seconds_;
  StepLoad plain_load_;
  int64_t rounds_ = 0;
  int rounds_since_plain_ = 0;
  bool probing_ = false;
  double probe_debt_ = 0;  // In plain steps.
};

}  // namespace iskra
