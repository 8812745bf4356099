#include "engine/layers/mlp/cuda.h"

#include <algorithm>
#include <optional>

#include "engine/layers/kinds.h"
#include "kernels/cuda/experts/scored_routing.h"

namespace iskra {
namespace {

// For the largest batch, and without buffers.
cuda::Routing LargestRouting(const MoeSpec& spec, const CudaPlanner& plan) {
  cuda::Routing routing{{nullptr, spec.router.experts, spec.router.top_k, spec.router.renormalize},
                        plan.rows};
  routing.shared = spec.shared && !spec.norms;
  routing.scale = spec.router.scale;
  return routing;
}

class CudaMoe final : public Sublayer<Cuda> {
 public:
  CudaMoe(const MoeSpec& spec, CudaPlanner& plan)
      : spec_(spec),
        routing_(LargestRouting(spec, plan)),
        experts_(spec.experts, plan, routing_.sorted_rows()) {
    plan.Limit("the number of experts", routing_.experts, cuda::kMaxExperts);
    plan.Limit("the number of active experts", routing_.active, cuda::kMaxActiveExperts);
    const int64_t rows = plan.rows;
    const int64_t sorted_rows = routing_.sorted_rows();
    routing_.logits = logits_ = plan.Scratch<float>("router logits", rows * (routing_.experts + 1));
    routing_.choices = plan.Scratch<cuda::ExpertChoice>("expert choices", rows * (routing_.active + 1));
    routing_.counts = plan.Scratch<int32_t>("expert counts", routing_.experts);
    routing_.groups = plan.Scratch<cuda::ExpertGroup>("expert groups", sorted_rows / 8);
    routing_.group_count = plan.Scratch<int32_t>("expert group count", 1);
    routing_.row_factors = plan.Scratch<float>("sorted rows' factors", sorted_rows);
    sorted_ = plan.Operand("sorted", sorted_rows, plan.spec.hidden);
    products_ = plan.Rows("expert products", sorted_rows + rows, plan.spec.hidden);
    if (spec.shared) shared_.emplace(*spec.shared, plan, rows);
    if (!spec.norms) return;
    router_input_ = plan.Operand("router's input", rows, plan.spec.hidden);
    expert_input_ = plan.Operand("experts' input", rows, plan.spec.hidden);
  }

  CudaBranch Run(const CudaStep& step, const CudaActivation& normed) const override {
    const std::optional<ExpertNorms>& norms = spec_.norms;
    const CudaActivation input = norms ? step.Normalize(norms->expert_input, expert_input_) : normed;
    const cuda::Routing routing =
        Route(step, norms ? step.Normalize(norms->router_input, router_input_) : normed);
    // After a scoring kernel the shared expert comes first, as its weights can be on their way meanwhile.
    if (scored()) RunSharedExpert(step, normed, routing);
    const PendingProduct down = experts_.Gate(step, Sort(step, input, routing), routing.sorted_rows());
    step.Store(down.linear, down.input, products_);
    if (!scored()) RunSharedExpert(step, normed, routing);
    if (!norms) return PendingExperts{routing, products_.data};
    return PendingExperts{routing, products_.data, step.Vector(norms->routed_output),
                          step.Vector(norms->shared_output)};
  }

 private:
  bool scored() const { return spec_.router.scoring != Scoring::kSoftmax; }

  // The router's product finishes a split norm, and leaves its factors for the experts.
  cuda::Routing Route(const CudaStep& step, const CudaActivation& input) const {
    cuda::Routing routing = routing_;
    routing.tokens = step.rows;
    routing.single_token = step.generates() && step.rows == 1;
    routing.group_rows = step.generates()
                             ? cuda::kMatvecGroupRows
                             : cuda::GemmGroupRows(step.gpu, step.rows * routing.active / routing.experts);
    step.Store(spec_.router.logits, input, logits_, routing.experts + 1);
    if (!scored()) return routing;
    cuda::ScoreExperts(step.gpu, {.logits = logits_,
                                  .rows = step.rows,
                                  .experts = routing.experts,
                                  .active = routing.active,
                                  .biases = step.Vector(spec_.router.biases),
                                  .table = step.Vector(spec_.router.table),
                                  .tokens = step.Table<int32_t>(step.buffers.tables->tokens_at),
                                  .slot_tokens = step.buffers.slot_tokens});
    return routing;
  }

  CudaActivation Sort(const CudaStep& step, const CudaActivation& normed,
                      const cuda::Routing& routing) const {
    const int choices = routing.tokens * routing.active;
    CudaActivation input{
        .operand = normed.operand,
        .scale = normed.scale,
        .experts = {
            .groups = routing.groups,
            .count = routing.group_count,
            .likely_count = std::max(std::min(choices, routing.experts), choices / routing.group_rows),
            .group_rows = std::min(routing.group_rows, routing.tokens),
            // After a scoring kernel some SM got two blocks all the same, and the products took 68 us
            // instead of the 38 that they take with two for every SM.
            .few_rows = routing.tokens <= cuda::kFewRows && !scored()}};
    const float* factors = normed.norm.factors;
    if (routing.single_token) {
      input.experts.single_token = routing;
      input.experts.row_factors = factors;
    } else {
      input.operand = {sorted_, routing.sorted_rows()};
      input.experts.row_factors = factors != nullptr ? routing.row_factors : nullptr;
      cuda::SortTokens(step.gpu, routing, normed.operand, factors, input.operand, step.spec.hidden);
    }
    return input;
  }

  void RunSharedExpert(const CudaStep& step, const CudaActivation& normed,
                       const cuda::Routing& routing) const {
    if (shared_) step.Finish(shared_->Run(step, normed), products_.From(routing.sorted_rows()));
  }

  const MoeSpec& spec_;
  cuda::Routing routing_;
  const CudaMlp experts_;
  std::optional<CudaMlp> shared_;
  float* logits_;
  uint8_t* sorted_;
  cuda::RowBuffer products_;
  uint8_t* router_input_ = nullptr;
  uint8_t* expert_input_ = nullptr;
};

}  // namespace

std::unique_ptr<Sublayer<Cuda>> NewLayer(const MoeSpec& spec, CudaPlanner& plan) {
  return std::make_unique<CudaMoe>(spec, plan);
}

}  // namespace iskra
