#include "engine/cuda/cuda_planner.h"

#include "absl/strings/str_cat.h"

namespace iskra {

void RowTables::Write(const Batch& batch, TableWriter& writer) {
  tokens_at = writer.Append(batch.tokens);
  positions_at = static_cast<int>(writer.words.size());
  for (const SequenceRows& sequence : batch.sequences) {
    for (int i = 0; i < sequence.rows; ++i) writer.words.push_back(sequence.position + i);
  }
  outputs_at = writer.Append(batch.outputs);
}

cuda::RowBuffer CudaPlanner::Rows(std::string_view name, int64_t count, int columns) {
  const int stride = RoundUp(columns, kTileColumns);
  return {Scratch<float>(absl::StrCat(name, " of ", columns), count * stride), stride, columns};
}

uint8_t* CudaPlanner::Operand(std::string_view name, int64_t count, int columns) {
  const int64_t bytes = count * CeilDiv(columns, kTileColumns) * cuda::kOperandRowBytes;
  buffers.transformed = Scratch<uint8_t>("transformed", bytes);
  return Scratch<uint8_t>(name, bytes);
}

CudaPlanner& CudaPlanner::TakeBuffers() {
  const int generated = options.limits.generated_rows;
  buffers.residual = Rows("residual", rows, spec.hidden);
  buffers.sampled = buffers.logits = Rows("logits", generated, spec.vocab);
  buffers.normed = Operand("normed", rows, spec.hidden);
  buffers.projected = Projected(int64_t{rows} * buffers.residual.stride);
  buffers.split_norm = {
      .squares = Scratch<float>("norm squares", int64_t{generated} * buffers.residual.stride / kTileRows),
      .scales = Scratch<float>("norm scales", generated),
      .inverse_rms = Scratch<float>("inverse RMS", rows),
      .factors = Scratch<float>("norm factors", generated),
      .epsilon = spec.norm_epsilon,
      .columns = spec.hidden};
  const std::vector<RopePair> pairs = RopePairs();
  buffers.rope = Constant("RoPE", pairs);
  buffers.rope_pairs = static_cast<int>(pairs.size());
  buffers.cos_sin = Scratch<float2>("cos_sin", int64_t{rows} * buffers.rope_pairs);
  buffers.slot_tokens = Scratch<int32_t>("slot tokens", generated);
  buffers.tables = &Share<RowTables>({rows, generated});
  if (spec.draft)
    buffers.taps = Operand("taps", rows, static_cast<int>(spec.draft->taps.size()) * spec.hidden);
  return *this;
}

}  // namespace iskra
