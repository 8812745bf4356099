#include "engine/layers/mlp/cpu.h"

#include <algorithm>
#include <numeric>
#include <ranges>

#include "engine/layers/kinds.h"
#include "kernels/cpu/scalar.h"
#include "kernels/cpu/scored_routing.h"

namespace iskra {
namespace {

class CpuMoe final : public Sublayer<Cpu> {
 public:
  CpuMoe(const MoeSpec& spec, CpuPlanner& plan)
      : spec_(spec),
        experts_(spec.experts, plan, int64_t{plan.rows} * router_.top_k),
        logits_(plan.Rows("router logits", plan.rows, router_.experts + 1)),
        routed_(plan.Rows("routed", int64_t{plan.rows} * router_.top_k, plan.spec.hidden)),
        other_(plan.Rows("experts' other rows", plan.rows, plan.spec.hidden)) {
    if (spec.shared) shared_.emplace(*spec.shared, plan, plan.rows);
  }

  CpuBranch Run(const CpuStep& step, const CpuRows& normed) const override {
    const auto input = [&](VectorId ExpertNorms::* norm) {
      return spec_.norms ? step.Normalize(*spec_.norms.*norm, other_) : normed;
    };
    const std::vector<cpu::ExpertChoice> choices = Route(step, input(&ExpertNorms::router_input));
    const CpuBranch routed = RunExperts(step, input(&ExpertNorms::expert_input), choices);
    if (!shared_) return routed;
    shared_->RunInto(step, normed, other_);
    return spec_.norms ? AddNormalized(step, routed) : WithSharedTerms(step, routed);
  }

 private:
  std::vector<cpu::ExpertChoice> Route(const CpuStep& step, const CpuRows& input) const {
    const size_t top_k = router_.top_k;
    step.Multiply(router_.logits, input, logits_);
    std::vector<cpu::ExpertChoice> choices(step.rows * top_k);
    for (int row = 0; row < step.rows; ++row) {
      const auto own = std::span(choices).subspan(row * top_k, top_k);
      if (router_.scoring == Scoring::kSoftmax) {
        cpu::Route(std::span(logits_[row], router_.experts), router_.renormalize, own);
        for (cpu::ExpertChoice& choice : own) choice.weight *= router_.scale;
        continue;
      }
      if (router_.table == VectorId::kNone) {
        cpu::ChooseByScores(logits_[row], step.weights.vector(router_.biases), own);
      } else {
        cpu::ChooseByTable(step.weights.vector(router_.table), step.IdOf(step.batch.tokens[row]), own);
      }
      cpu::WeighByScores(logits_[row], router_.scale, own);
    }
    return choices;
  }

  // Sorts a copy of each choice's input by expert.
  CpuBranch RunExperts(const CpuStep& step, const CpuRows& input,
                       std::span<const cpu::ExpertChoice> choices) const {
    std::vector<int> starts(router_.experts + 1);
    for (const cpu::ExpertChoice& choice : choices) ++starts[choice.expert + 1];
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    std::vector<int> next = starts;
    CpuBranch branch{router_.top_k};
    for (const auto [i, choice] : std::views::enumerate(choices)) {
      float* row = routed_[next[choice.expert]++];
      std::copy_n(input[i / router_.top_k], step.spec.hidden, row);
      branch.terms.push_back({choice.weight, row});
    }
    step.workers.Run(router_.experts, [&](int64_t expert) {
      const int count = starts[expert + 1] - starts[expert];
      if (count > 0) experts_.RunExpert(step, expert, routed_, starts[expert], count);
    });
    return branch;
  }

  // A gated shared expert is the last term, and any other the first.
  CpuBranch WithSharedTerms(const CpuStep& step, const CpuBranch& routed) const {
    const bool gated = router_.scoring == Scoring::kSoftmax;
    CpuBranch all{routed.row_terms + 1};
    for (int64_t row = 0; row < step.rows; ++row) {
      if (!gated) all.terms.push_back({1, other_[row]});
      std::copy_n(&routed.terms[row * routed.row_terms], routed.row_terms, std::back_inserter(all.terms));
      if (gated) all.terms.push_back({cpu::Sigmoid(logits_[row][router_.experts]), other_[row]});
    }
    return all;
  }

  CpuBranch AddNormalized(const CpuStep& step, const CpuBranch& routed) const {
    const CpuRows sums = step.Finish(routed);
    for (int row = 0; row < step.rows; ++row) {
      step.Norm(sums[row], spec_.norms->routed_output, sums[row]);
      step.Norm(other_[row], spec_.norms->shared_output, other_[row]);
      std::transform(sums[row], sums[row] + step.spec.hidden, other_[row], sums[row], std::plus());
    }
    return step.Result();
  }

  const MoeSpec& spec_;
  const RouterSpec& router_ = spec_.router;
  const CpuMlp experts_;
  std::optional<CpuMlp> shared_;
  const CpuRows logits_;
  const CpuRows routed_;
  const CpuRows other_;  // Inputs with norms of their own, and then the shared expert's output.
};

}  // namespace

std::unique_ptr<Sublayer<Cpu>> NewLayer(const MoeSpec& spec, CpuPlanner& plan) {
  return std::make_unique<CpuMoe>(spec, plan);
}

}  // namespace iskra
