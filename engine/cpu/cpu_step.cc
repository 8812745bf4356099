#include "engine/cpu/cpu_step.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "kernels/cpu/scalar.h"

namespace iskra {

CpuStep::CpuStep(Workers& threads, const ModelSpec& model, const CpuWeights& held, const CpuBuffers& common,
                 const Batch& work, CpuPicks* draft)
    : workers(threads),
      spec(model),
      weights(held),
      buffers(common),
      batch(work),
      picks(draft),
      rows(static_cast<int>(work.tokens.size())) {
  for (const SequenceRows& sequence : batch.sequences) {
    for (int i = 0; i < sequence.rows; ++i) origins.push_back({&sequence, sequence.position + i});
  }
}

void CpuStep::LookUp(const EmbeddingSpec& embedding, int32_t token, std::span<float> out) const {
  const CpuMatrix& matrix = weights.parts(embedding.table).front();
  DecodeBlocks(*matrix.format, matrix.Row(IdOf(token)), out);
  for (float& value : out) value *= embedding.scale;
}

void CpuStep::Embed(const EmbeddingSpec& embedding) const {
  for (int row = 0; row < rows; ++row) {
    LookUp(embedding, batch.tokens[row], std::span(buffers.residual[row], spec.hidden));
    const int position = origins[row].position;
    float* cos_sin = buffers.cos_sin[row];
    for (const RopePair& pair : buffers.rope) {
      const float angle = static_cast<float>(position) * pair.frequency;
      *cos_sin++ = std::cos(angle) * pair.MagnitudeAt(position);
      *cos_sin++ = std::sin(angle) * pair.MagnitudeAt(position);
    }
  }
}

void CpuStep::Norm(const float* values, VectorId norm, float* out) const {
  cpu::RmsNorm(values, weights.vector(norm), spec.norm_epsilon, out);
}

CpuRows CpuStep::Normalize(VectorId norm, const CpuRows& out) const {
  for (int row = 0; row < rows && norm != VectorId::kNone; ++row) Norm(buffers.residual[row], norm, out[row]);
  return out;
}

void CpuStep::MultiplyBand(const CpuMatrix& matrix, int64_t first, int count, const CpuRows& input,
                           int tokens, const CpuRows& out) {
  cpu::FloatRows band = matrix.held;
  band.data = matrix.Row(first);
  band.rows = count;
  cpu::MultiplyRows(band, input.data, tokens, out.data, out.stride);
  for (int token = 0; token < tokens && !matrix.bias.empty(); ++token) {
    for (int row = 0; row < count; ++row) out[token][row] += matrix.bias[first + row];
  }
}

void CpuStep::Multiply(std::span<const CpuMatrix> parts, const CpuRows& input, int tokens,
                       CpuRows out) const {
  constexpr int kTaskProducts = 1 << 16;  // Less is not worth waking a thread for.
  for (const CpuMatrix& matrix : parts) {
    const int task_rows = RoundUp(CeilDiv(kTaskProducts, matrix.held.columns * tokens), 16);
    workers.Run(CeilDiv(matrix.held.rows, task_rows), [&](int64_t task) {
      const int first = static_cast<int>(task) * task_rows;
      MultiplyBand(matrix, first, std::min(task_rows, matrix.held.rows - first), input, tokens,
                   out.FromColumn(first));
    });
    out = out.FromColumn(matrix.held.rows);
  }
}

CpuBranch CpuStep::Result() const {
  CpuBranch branch;
  for (int row = 0; row < rows; ++row) branch.terms.push_back({1, buffers.result[row]});
  return branch;
}

CpuBranch CpuStep::Product(LinearId linear, const CpuRows& input) const {
  Multiply(linear, input, buffers.result);
  return Result();
}

void CpuStep::AddTo(const CpuRows& sums, const CpuBranch& branch) const {
  for (const auto [index, term] : std::views::enumerate(branch.terms)) {
    float* sum = sums[index / branch.row_terms];
    for (int i = 0; i < spec.hidden; ++i) sum[i] += term.weight * term.values[i];
  }
}

CpuRows CpuStep::Finish(const CpuBranch& branch) const {
  if (branch.terms.front().values != buffers.result.data) {
    std::fill(buffers.result[0], buffers.result[rows], 0.0F);
    AddTo(buffers.result, branch);
  }
  return buffers.result;
}

void CpuStep::Tap(int layers) const {
  for (const auto [tap, wanted] : std::views::enumerate(buffers.tapped_layers)) {
    for (int row = 0; row < rows && wanted == layers; ++row)
      std::copy_n(buffers.residual[row], spec.hidden, buffers.taps[row] + tap * spec.hidden);
  }
}

}  // namespace iskra
