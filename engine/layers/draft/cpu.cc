#include <algorithm>
#include <functional>
#include <numeric>

#include "engine/cpu/cpu_step.h"
#include "engine/layers/kinds.h"
#include "kernels/cpu/sample.h"
#include "kernels/cpu/scalar.h"

namespace iskra {
namespace {

CpuRows TakeSavedStates(CpuPlanner& plan) {
  return plan.Rows("saved states", plan.options.places, plan.spec.hidden);
}

class CpuBlockInput final : public InputLayer<Cpu> {
 public:
  explicit CpuBlockInput(const BlockInputSpec& spec) : spec_(spec) {}

  CpuRows Run(const CpuStep& step, VectorId norm) const override {
    const CpuRows& residual = step.buffers.residual;
    step.Embed(spec_.tokens);
    if (step.batch.cache_only) {
      step.Multiply(spec_.fusion, step.buffers.taps, residual);
      return step.Normalize(spec_.fusion_norm);
    }
    if (spec_.offsets != VectorId::kNone) {
      CpuBranch offsets;
      for (int row = 0; row < step.rows; ++row) {
        offsets.terms.push_back(
            {1,
             &step.weights.vector(spec_.offsets)[row % step.spec.draft->block == 0 ? 0 : step.spec.hidden]});
      }
      step.AddTo(residual, offsets);
    }
    return step.Normalize(norm);
  }

 private:
  const BlockInputSpec& spec_;
};

class CpuMtpInput final : public InputLayer<Cpu> {
 public:
  CpuMtpInput(const MtpInputSpec& spec, CpuPlanner& plan)
      : spec_(spec),
        saved_(TakeSavedStates(plan)),
        joined_(plan.Rows("joined", plan.rows, 2 * plan.spec.hidden)) {}

  CpuRows Run(const CpuStep& step, VectorId norm) const override {
    for (int row = 0; row < step.rows && step.batch.cache_only; ++row)
      step.Norm(step.buffers.taps[row], spec_.target_norm, saved_[step.batch.saved[row]]);
    step.Embed(spec_.tokens);
    step.Normalize(spec_.embedding_norm, joined_);
    for (int row = 0; row < step.rows; ++row)
      step.Norm(saved_[step.batch.recalled[row]], spec_.hidden_norm, joined_[row] + step.spec.hidden);
    step.Multiply(spec_.fusion, joined_, step.buffers.residual);
    return step.Normalize(norm);
  }

 private:
  const MtpInputSpec& spec_;
  const CpuRows saved_;
  const CpuRows joined_;
};

class CpuConvolvedResidual final : public Residual<Cpu> {
 public:
  CpuConvolvedResidual(const ConvolvedResidualSpec& spec, CpuPlanner& plan)
      : spec_(spec),
        terms_(plan.Rows("terms", plan.options.limits.generated_rows, spec.Terms(plan.spec.hidden))) {}

  CpuRows Start(const CpuStep& step, const InputLayer<Cpu>& input) const override {
    return Enter(step, 0, input.Run(step, step.spec.NormBefore(0)));
  }

  CpuRows Join(const CpuStep& step, int block, const CpuBranch& branch) const override {
    ConvolveInPlace(step, block, 1, step.Finish(branch));
    step.AddTo(step.buffers.residual, step.Result());
    return Enter(step, block + 1, step.Normalize(step.spec.NormBefore(block + 1)));
  }

 private:
  CpuRows Enter(const CpuStep& step, int block, const CpuRows& normed) const {
    if (block == std::ssize(spec_.blocks)) return normed;
    step.Multiply(spec_.blocks[block].terms, normed, terms_);
    ConvolveInPlace(step, block, 0, normed);
    return normed;
  }

  void ConvolveInPlace(const CpuStep& step, int block, int side, const CpuRows& values) const {
    const std::span<const float> base = step.weights.vector(spec_.blocks[block].base);
    for (int row = step.rows - 1; row >= 0; --row) {
      for (int column = 0; column < step.spec.hidden; ++column) {
        float sum = 0;
        for (int tap = 0; tap < spec_.taps && tap <= row % step.spec.draft->block; ++tap) {
          const int at = (side * spec_.taps + tap) * step.spec.hidden + column;
          sum += (base[at] + terms_[row][at / spec_.group]) * values[row - tap][column];
        }
        values[row][column] = sum;
      }
    }
  }

  const ConvolvedResidualSpec& spec_;
  const CpuRows terms_;
};

// Leaves those that tie with the last.
void KeepTopLogits(std::span<float> logits, int count) {
  std::vector<float> sorted(logits.begin(), logits.end());
  std::erase_if(sorted, IsBroken);
  if (std::ssize(sorted) <= count) return;
  std::ranges::nth_element(sorted, sorted.begin() + count - 1, std::greater());
  std::ranges::replace_if(logits, [&](float logit) { return logit < sorted[count - 1]; }, -INFINITY);
}

// Samples the outputs in steps. A step has an output for each sequence, in their order.
class CpuDraftPicker final : public OutputLayer<Cpu> {
 public:
  CpuDraftPicker(const DraftSpec& spec, CpuPlanner& plan) : spec_(spec), saved_(TakeSavedStates(plan)) {
    const int outputs = plan.options.limits.generated_rows;
    features_ = plan.Rows("features", outputs, spec.rank);
    gates_ = plan.Rows("feature gates", outputs, spec.rank);
    changes_ = plan.Rows("logit changes", outputs, spec.rank > 0 ? plan.spec.vocab : 0);
  }

  void Run(const CpuStep& step) const override {
    const int outputs = static_cast<int>(step.batch.outputs.size());
    const int sequences = static_cast<int>(step.batch.sequences.size());
    // An MTP head's own hidden state stands in for the target's.
    for (int row = 0; row < std::ssize(step.batch.saved); ++row)
      step.Norm(step.buffers.residual[row], step.spec.head.norm, saved_[step.batch.saved[row]]);
    if (spec_.gate != LinearId::kNone)
      step.Multiply(step.weights.parts(spec_.gate), step.buffers.normed, outputs, gates_);
    for (int first = 0; first < outputs; first += sequences) {
      std::vector<float> chances(sequences);
      for (int i = 0; i < sequences; ++i) chances[i] = PrepareOutput(step, first + i);
      if (spec_.rank > 0)
        step.Multiply(step.weights.parts(spec_.successors), features_.From(first), sequences,
                      changes_.From(first));
      for (int i = 0; i < sequences; ++i)
        step.picks->picked.push_back({SampleOutput(step, first + i), chances[i]});
    }
  }

 private:
  // Makes its features, and returns its chance.
  float PrepareOutput(const CpuStep& step, int output) const {
    const std::span<float> features(features_[output], spec_.rank);
    if (spec_.rank > 0) step.LookUp({spec_.predecessors}, step.batch.previous[output], features);
    float chance = 1;
    if (const std::span<const float> weights = step.weights.vector(spec_.confidence); !weights.empty()) {
      const auto feature_weights = weights.begin() + step.spec.hidden;
      const float sum =
          std::inner_product(weights.begin(), feature_weights, step.buffers.normed[output], weights.back());
      chance = cpu::Sigmoid(std::inner_product(features.begin(), features.end(), feature_weights, sum));
    }
    for (int i = 0; i < spec_.rank && spec_.gate != LinearId::kNone; ++i) features[i] *= gates_[output][i];
    return chance;
  }

  int32_t SampleOutput(const CpuStep& step, int output) const {
    const std::span<float> logits(step.buffers.logits[output], step.spec.vocab);
    if (spec_.candidates > 0) KeepTopLogits(logits, spec_.candidates);
    for (int i = 0; i < step.spec.vocab && spec_.rank > 0; ++i) logits[i] += changes_[output][i];
    const SampleRow& row = step.picks->samples.rows[step.picks->picked.size()];
    const int32_t token = cpu::Sample(row, step.picks->samples.edits, {}, logits).token;
    step.buffers.slot_tokens[row.slot] = std::max(token, 0);
    return token;
  }

  const DraftSpec& spec_;
  const CpuRows saved_;
  CpuRows features_;
  CpuRows gates_;
  CpuRows changes_;
};

}  // namespace

std::unique_ptr<InputLayer<Cpu>> NewLayer(const BlockInputSpec& spec, CpuPlanner& /*plan*/) {
  return std::make_unique<CpuBlockInput>(spec);
}

std::unique_ptr<InputLayer<Cpu>> NewLayer(const MtpInputSpec& spec, CpuPlanner& plan) {
  return std::make_unique<CpuMtpInput>(spec, plan);
}

std::unique_ptr<Residual<Cpu>> NewLayer(const ConvolvedResidualSpec& spec, CpuPlanner& plan) {
  return std::make_unique<CpuConvolvedResidual>(spec, plan);
}

std::unique_ptr<OutputLayer<Cpu>> NewLayer(const DraftSpec& spec, CpuPlanner& plan) {
  return std::make_unique<CpuDraftPicker>(spec, plan);
}

}  // namespace iskra
