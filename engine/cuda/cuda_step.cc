#include "engine/cuda/cuda_step.h"

#include <ranges>
#include <utility>

#include "kernels/cuda/draft.h"

namespace iskra {
namespace {

cuda::EmbedArgs EmbedArgsFor(const CudaStep& step, const EmbeddingSpec& embedding, const int32_t* tokens) {
  const CudaLinear& table = step.weights.linear(embedding.table);
  return {.table = table,
          .transform = table.transforms[0],
          .scale = embedding.scale,
          .scratch = step.buffers.projected,
          .tokens = tokens,
          .slot_tokens = step.buffers.slot_tokens};
}

}  // namespace

CudaActivation CudaStep::Embed(const EmbeddingSpec& embedding, VectorId norm) const {
  cuda::EmbedArgs args = EmbedArgsFor(*this, embedding, Table<int32_t>(buffers.tables->tokens_at));
  args.positions = Table<int32_t>(buffers.tables->positions_at);
  args.rope = buffers.rope;
  args.pairs = buffers.rope_pairs;
  args.cos_sin = buffers.cos_sin;
  cuda::Embed(gpu, args, NormArgsFor(norm));
  return Normed(norm);
}

void CudaStep::LookUp(const EmbeddingSpec& embedding, const int32_t* tokens, int count,
                      const cuda::RowBuffer& out) const {
  cuda::Embed(
      gpu, EmbedArgsFor(*this, embedding, tokens),
      {.residual = out.data, .columns = out.columns, .stride = out.stride, .output = {.rows = count}});
}

cuda::NormArgs CudaStep::NormArgsFor(VectorId norm) const {
  return {.residual = buffers.residual.data,
          .columns = spec.hidden,
          .stride = buffers.residual.stride,
          .weights = Vector(norm),
          .scale = weights.vector(norm).scale,
          .epsilon = spec.norm_epsilon,
          .output = {buffers.normed, rows},
          .inverse_rms = buffers.split_norm.inverse_rms};
}

CudaActivation CudaStep::Normed(VectorId norm) const {
  return {{buffers.normed, rows}, weights.vector(norm).scale};
}

CudaActivation CudaStep::Normalize(VectorId norm, uint8_t* operand) const {
  cuda::NormArgs args = NormArgsFor(norm);
  args.output.data = operand;
  cuda::Normalize(gpu, args, nullptr);
  return {args.output, args.scale};
}

// Kernels write only the real columns, so a ragged last tile is cleared of whatever an earlier step left
// there.
cuda::Operand CudaStep::Output(uint8_t* data, int count, int columns) const {
  const cuda::Operand output{data, count};
  if (columns % kTileColumns != 0)
    cudaMemsetAsync(output.Tile(columns / kTileColumns), 0, size_t{cuda::kOperandRowBytes} * count,
                    gpu.stream);
  return output;
}

// Neighbouring parts share a launch, unless they are experts or their inputs differ.
void CudaStep::Multiply(LinearId linear, const CudaActivation& input, cuda::MatmulArgs args, Phase phase,
                        int first_part) const {
  args.input = input.operand;
  args.input_scale = input.scale;
  args.experts = input.experts;
  if (args.epilogue != cuda::Epilogue::kAccumulate) args.norm = input.norm;
  for (const CudaLinear* whole = &weights.linear(linear); whole != nullptr; whole = whole->rest.get()) {
    args.weights = {.k_tiles = whole->k_tiles};
    for (int p = std::exchange(first_part, 0); p < whole->part_count; ++p) {
      args.weights.parts[args.weights.part_count++] = whole->parts[p];
      const cuda::Transform& transform = whole->transforms[p];
      if (p + 1 < whole->part_count && whole->transforms[p + 1] == transform &&
          args.experts.groups == nullptr)
        continue;
      args.input.data = transform.columns > 0 ? buffers.transformed : input.operand.data;
      if (transform.columns > 0) cuda::TransformRows(gpu, transform, input.operand, args.input);
      (phase == Phase::kPrompt ? cuda::Gemm : cuda::Matvec)(gpu, args);
      args.weights.part_count = 0;
    }
  }
}

void CudaStep::Finish(const CudaBranch& branch, const cuda::RowBuffer& out) const {
  if (const auto* product = std::get_if<PendingProduct>(&branch))
    return Store(product->linear, product->input, out);
  const auto& experts = std::get<PendingExperts>(branch);
  cuda::SumExperts(gpu, experts.routing, experts.products,
                   {out, experts.routed_norm, experts.shared_norm, spec.norm_epsilon});
}

void CudaStep::Tap(int layers) const {
  for (const auto [tap, wanted] : std::views::enumerate(buffers.tapped_layers)) {
    if (wanted == layers)
      cuda::TapRows(gpu, buffers.residual, {buffers.taps, rows}, static_cast<int>(tap) * spec.hidden);
  }
}

}  // namespace iskra
