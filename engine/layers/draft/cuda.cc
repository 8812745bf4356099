#include <algorithm>

#include "engine/cuda/cuda_step.h"
#include "engine/layers/kinds.h"
#include "kernels/cuda/draft.h"
#include "kernels/cuda/sample.h"

namespace iskra {
namespace {

// A drafter's own parts of a Batch, with a word of each for every row.
class DraftTables final : public WorkList {
 public:
  using Key = int;  // The most rows.

  explicit DraftTables(Key rows) : key(rows) {}

  void Write(const Batch& batch, TableWriter& writer) override {
    const auto append = [&](const std::vector<int32_t>& table) {
      const int at = writer.Append(table);
      writer.words.resize(at + batch.tokens.size());
      return at;
    };
    previous_at = append(batch.previous);
    saved_at = append(batch.saved);
    recalled_at = append(batch.recalled);
  }

  int64_t MostWords() const override { return int64_t{3} * key; }

  const Key key;
  int previous_at = 0;
  int saved_at = 0;
  int recalled_at = 0;
};

// An MTP head's hidden states.
class SavedStates {
 public:
  explicit SavedStates(CudaPlanner& plan)
      : data_(plan.Scratch<uint16_t>("saved states", int64_t{plan.options.places} * plan.spec.hidden)),
        tables_(plan.Share<DraftTables>(plan.rows)) {}

  void SaveTaps(const CudaStep& step, VectorId norm) const {
    cuda::SaveRows(step.gpu, {step.buffers.taps, step.rows}, At(step, tables_.saved_at, norm));
  }
  cuda::SavedRows Recalled(const CudaStep& step, VectorId norm) const {
    return At(step, tables_.recalled_at, norm);
  }

 private:
  cuda::SavedRows At(const CudaStep& step, int places_at, VectorId norm) const {
    return {data_, step.Table<int32_t>(places_at), step.Vector(norm), step.spec.hidden,
            step.spec.norm_epsilon};
  }

  uint16_t* const data_;
  const DraftTables& tables_;
};

class CudaBlockInput final : public InputLayer<Cuda> {
 public:
  explicit CudaBlockInput(const BlockInputSpec& spec) : spec_(spec) {}

  CudaActivation Run(const CudaStep& step, VectorId norm) const override {
    if (!step.batch.cache_only && spec_.offsets == VectorId::kNone) return step.Embed(spec_.tokens, norm);
    step.Embed(spec_.tokens, VectorId::kNone);
    if (step.batch.cache_only) {
      step.Store(spec_.fusion, {{step.buffers.taps, step.rows}, cuda::kTapScale}, step.buffers.residual);
      return step.Normalize(spec_.fusion_norm);
    }
    cuda::OffsetRows(step.gpu, step.buffers.residual, step.rows, step.spec.draft->block,
                     step.Vector(spec_.offsets));
    return step.Normalize(norm);
  }

 private:
  const BlockInputSpec& spec_;
};

class CudaMtpInput final : public InputLayer<Cuda> {
 public:
  CudaMtpInput(const MtpInputSpec& spec, CudaPlanner& plan)
      : spec_(spec), saved_(plan), joined_(plan.Operand("joined", plan.rows, 2 * plan.spec.hidden)) {}

  CudaActivation Run(const CudaStep& step, VectorId norm) const override {
    if (step.batch.cache_only) saved_.SaveTaps(step, spec_.target_norm);
    step.Embed(spec_.tokens, VectorId::kNone);
    const CudaActivation joined{{joined_, step.rows},
                                std::min(step.weights.vector(spec_.embedding_norm).scale,
                                         step.weights.vector(spec_.hidden_norm).scale)};
    // It also lets attention read ahead in the pages that a graph's earlier batches wrote.
    cuda::JoinRows(step.gpu, step.buffers.residual, step.Vector(spec_.embedding_norm),
                   saved_.Recalled(step, spec_.hidden_norm), joined.scale, joined.operand);
    step.Store(spec_.fusion, joined, step.buffers.residual);
    return step.Normalize(norm);
  }

 private:
  const MtpInputSpec& spec_;
  const SavedStates saved_;
  uint8_t* const joined_;
};

// Its norms are never split.
class CudaConvolvedResidual final : public Residual<Cuda> {
 public:
  CudaConvolvedResidual(const ConvolvedResidualSpec& spec, CudaPlanner& plan) : spec_(spec) {
    const int rows = plan.options.limits.generated_rows;
    terms_ = plan.Rows("terms", rows, spec.Terms(plan.spec.hidden));
    result_ = plan.Rows("result", rows, plan.spec.hidden);
    convolved_ = plan.Operand("convolved", rows, plan.spec.hidden);
  }

  CudaActivation Start(const CudaStep& step, const InputLayer<Cuda>& input) const override {
    return Enter(step, 0, input.Run(step, step.spec.NormBefore(0)));
  }

  CudaActivation Join(const CudaStep& step, int block, const CudaBranch& branch) const override {
    step.Finish(branch, result_);
    cuda::AddConvolved(step.gpu, ArgsFor(step, block, 1), result_, step.rows, step.buffers.residual);
    return Enter(step, block + 1, step.Normalize(step.spec.NormBefore(block + 1)));
  }

 private:
  CudaActivation Enter(const CudaStep& step, int block, const CudaActivation& normed) const {
    constexpr float kHeadroom = 0x1p-4F;
    if (block == std::ssize(spec_.blocks)) return normed;
    step.Store(spec_.blocks[block].terms, normed, terms_);
    const cuda::Operand convolved{convolved_, step.rows};
    cuda::ConvolveOperand(step.gpu, ArgsFor(step, block, 0), normed.operand, kHeadroom, convolved);
    return {convolved, normed.scale * kHeadroom};
  }

  cuda::ConvolutionArgs ArgsFor(const CudaStep& step, int block, int side) const {
    return {.base = step.Vector(spec_.blocks[block].base) + int64_t{side} * spec_.taps * step.spec.hidden,
            .terms = {&terms_.At(0, side * terms_.columns / 2), terms_.stride},
            .taps = spec_.taps,
            .group = spec_.group,
            .block = step.spec.draft->block,
            .columns = step.spec.hidden};
  }

  const ConvolvedResidualSpec& spec_;
  cuda::RowBuffer terms_;
  cuda::RowBuffer result_;
  uint8_t* convolved_;
};

// Samples the outputs in steps. A step has an output for each sequence, in their order.
class CudaDraftPicker final : public OutputLayer<Cuda> {
 public:
  CudaDraftPicker(const DraftSpec& spec, CudaPlanner& plan)
      : spec_(spec), saved_(plan), tables_(plan.Share<DraftTables>(plan.rows)) {
    const int outputs = plan.options.limits.generated_rows;
    features_ = plan.Operand("features", outputs, spec.rank);
    predecessors_ = plan.Rows("predecessors", outputs, spec.rank);
    plan.Projected(int64_t{outputs} * predecessors_.stride);
    gates_ = plan.Rows("feature gates", outputs, spec.rank);
    if (spec.rank > 0) plan.buffers.sampled = plan.Rows("draft scores", outputs, plan.spec.vocab);
    std::vector<SampleRow> rows(outputs);
    for (int i = 0; i < outputs; ++i) rows[i] = {.logits_row = i, .top_logprobs = spec.candidates};
    candidate_rows_ = plan.Constant("candidate rows", rows);
    candidates_ = plan.Scratch<SampleResult>("candidates", outputs);
    unread_token_ = plan.Scratch<int32_t>("unread token", 1);
  }

  void Run(const CudaStep& step) const override {
    const int outputs = static_cast<int>(step.batch.outputs.size());
    const int sequences = static_cast<int>(step.batch.sequences.size());
    const cuda::RowBuffer& logits = step.buffers.logits;
    if (spec_.block == 0) {  // An MTP head's own hidden state stands in for the target's.
      cuda::TapRows(step.gpu, step.buffers.residual, {step.buffers.taps, step.rows}, 0);
      saved_.SaveTaps(step, step.spec.head.norm);
    }
    CudaActivation hidden = step.Normed(step.spec.head.norm);
    hidden.operand.rows = outputs;
    if (spec_.gate != LinearId::kNone) step.Store(spec_.gate, hidden, gates_);
    if (spec_.candidates > 0) {
      cuda::Sample(step.gpu,
                   {.logits = logits.data,
                    .vocab = logits.columns,
                    .stride = logits.stride,
                    .rows = candidate_rows_,
                    .results = candidates_,
                    .slot_tokens = unread_token_},
                   outputs);
    }
    for (int first = 0; first < outputs; first += sequences) {
      if (spec_.rank > 0 || spec_.confidence != VectorId::kNone) ScoreStep(step, hidden, first, sequences);
      if (spec_.rank > 0) Sample(step, first, sequences);
    }
    // Without a rank no step depends on another.
    if (spec_.rank == 0) Sample(step, 0, outputs);
  }

 private:
  void ScoreStep(const CudaStep& step, const CudaActivation& hidden, int first, int count) const {
    const cuda::Operand features{features_, count};
    if (spec_.rank > 0)
      step.LookUp({spec_.predecessors}, step.Table<int32_t>(tables_.previous_at) + first, count,
                  predecessors_);
    cuda::PrepareStep(step.gpu,
                      {.predecessors = predecessors_,
                       .gates = spec_.gate != LinearId::kNone ? gates_.From(first) : cuda::RowBuffer(),
                       .features = features,
                       .confidence = step.Vector(spec_.confidence),
                       .normed = hidden.operand,
                       .first_output = first,
                       .hidden = step.spec.hidden,
                       .normed_scale = hidden.scale,
                       .chances = step.picks.chances + first});
    if (spec_.rank == 0) return;
    const cuda::RowBuffer scores = step.buffers.sampled.From(first);
    step.Store(spec_.successors, {features, cuda::kTapScale}, scores);
    cuda::AddLogits(step.gpu, step.buffers.logits.From(first), count, candidates_ + first, spec_.candidates,
                    scores);
  }

  static void Sample(const CudaStep& step, int first, int count) {
    const cuda::RowBuffer& from = step.buffers.sampled;
    cuda::Sample(step.gpu,
                 {.logits = from.data,
                  .vocab = from.columns,
                  .stride = from.stride,
                  .rows = step.picks.rows + first,
                  .edits = step.picks.edits,
                  .results = step.picks.results + first,
                  .slot_tokens = step.buffers.slot_tokens},
                 count);
  }

  const DraftSpec& spec_;
  const SavedStates saved_;
  const DraftTables& tables_;
  uint8_t* features_;
  cuda::RowBuffer predecessors_;
  cuda::RowBuffer gates_;
  const SampleRow* candidate_rows_;
  SampleResult* candidates_;  // Each output's top logits.
  int32_t* unread_token_;
};

}  // namespace

std::unique_ptr<InputLayer<Cuda>> NewLayer(const BlockInputSpec& spec, CudaPlanner& /*plan*/) {
  return std::make_unique<CudaBlockInput>(spec);
}

std::unique_ptr<InputLayer<Cuda>> NewLayer(const MtpInputSpec& spec, CudaPlanner& plan) {
  return std::make_unique<CudaMtpInput>(spec, plan);
}

std::unique_ptr<Residual<Cuda>> NewLayer(const ConvolvedResidualSpec& spec, CudaPlanner& plan) {
  return std::make_unique<CudaConvolvedResidual>(spec, plan);
}

std::unique_ptr<OutputLayer<Cuda>> NewLayer(const DraftSpec& spec, CudaPlanner& plan) {
  return std::make_unique<CudaDraftPicker>(spec, plan);
}

}  // namespace iskra
