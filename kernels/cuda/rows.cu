#include "kernels/cuda/columns.cuh"
#include "kernels/cuda/common/launch.cuh"
#include "kernels/cuda/hadamard.cuh"
#include "kernels/cuda/normalize.cuh"
#include "kernels/cuda/rows.h"
#include "kernels/layout/layouts.h"

namespace iskra::cuda {
namespace {

__global__ void __launch_bounds__(kRowThreads) NormalizeKernel(NormArgs args, const int32_t* sources) {
  LetNextKernelStart();
  if (IsSpareBlock(args.output.rows)) return;
  const int source = sources != nullptr ? sources[blockIdx.x] : blockIdx.x;
  PrefetchNormWeights(args);
  WaitForEarlierKernels();
  NormalizeRow(args, source, blockIdx.x);
}

__global__ void __launch_bounds__(kRowThreads)
    EmbedKernel(const __grid_constant__ EmbedArgs args, NormArgs norm) {
  LetNextKernelStart();
  if (IsSpareBlock(norm.output.rows)) return;
  WaitForEarlierKernels();
  const int row = blockIdx.x;
  const int entry = args.tokens[row];
  const int token = entry >= 0 ? entry : __ldcg(args.slot_tokens + ~entry);
  const PackedPart& part = args.table.parts[0];
  float* residual = norm.residual + static_cast<int64_t>(row) * norm.stride;
  const Transform& transform = args.transform;
  float* decoded = transform.columns > 0 ? args.scratch + static_cast<int64_t>(row) * norm.stride : residual;
  const float scale = (part.affine != nullptr ? part.affine[token].x : 1) * args.scale;
  Layouts::Visit(part.layout, [&]<typename Layout>(Layout) {
    for (int i = threadIdx.x; i < 4 * args.table.k_tiles; i += kRowThreads) {
      DecodeRowQuarter<Layout>(
          args.table.Strip(part, token / kTileRows), token % kTileRows, i / 4, i % 4,
          [&](int column, float value) { decoded[column] = column < norm.columns ? value * scale : 0; });
    }
  });
  if (transform.columns > 0) {
    const float factor = Hadamard(decoded, transform.columns, transform.hadamard_block);
    for (int i = threadIdx.x; i < transform.columns; i += kRowThreads)
      residual[transform.Source(i)] = decoded[i] * factor * transform.Factor(i);
  }
  for (int pair = threadIdx.x; pair < args.pairs; pair += kRowThreads) {
    const int position = args.positions[row];
    const float magnitude = args.rope[pair].MagnitudeAt(position);
    float2 unit;
    sincosf(static_cast<float>(position) * args.rope[pair].frequency, &unit.y, &unit.x);
    args.cos_sin[row * args.pairs + pair] = {unit.x * magnitude, unit.y * magnitude};
  }
  __syncthreads();
  if (norm.weights != nullptr) NormalizeRow(norm, row, row);
}

// Both rows stay in registers, so the kernel waits for memory only once.
__global__ void __launch_bounds__(kRowThreads, 2) PostNormKernel(PostNormArgs post, NormArgs norm) {
  constexpr int kHeld = kMaxPostNormColumns / 4 / kRowThreads;
  LetNextKernelStart();
  if (IsSpareBlock(norm.output.rows)) return;
  const int row = blockIdx.x;
  const int quads = norm.stride / 4;
  const float scale = post.scale != nullptr ? __ldg(post.scale) : 1;
  PrefetchNormWeights(norm);
  PrefetchNormWeights({.stride = norm.stride, .weights = post.weights});
  WaitForEarlierKernels();

  float4 result[kHeld];
  float4 sum[kHeld];
#pragma unroll
  for (int i = 0, quad = threadIdx.x; i < kHeld; ++i, quad += kRowThreads) {
    result[i] = quad < quads
                    ? __ldcg(reinterpret_cast<const float4*>(post.result) + int64_t{row} * quads + quad)
                    : float4{};
    sum[i] = quad < quads ? __ldcg(ResidualRow(norm, row) + quad) : float4{};
  }
  float squares = 0;
#pragma unroll
  for (const float4 v : result) squares += Squares(v);
  const float factor = BlockInverseRms<0>(squares, norm.columns, norm.epsilon);
  squares = 0;
#pragma unroll
  for (int i = 0, quad = threadIdx.x; i < kHeld && quad < quads; ++i, quad += kRowThreads) {
    const float4 v = Weighted(result[i], factor, post.weights, quad);
    sum[i] = {(sum[i].x + v.x) * scale, (sum[i].y + v.y) * scale, (sum[i].z + v.z) * scale,
              (sum[i].w + v.w) * scale};
    ResidualRow(norm, row)[quad] = sum[i];
    squares += Squares(sum[i]);
  }
  const float inverse_rms = BlockInverseRms<1>(squares, norm.columns, norm.epsilon);
  if (threadIdx.x == 0) norm.inverse_rms[row] = inverse_rms;
#pragma unroll
  for (int i = 0, quad = threadIdx.x; i < kHeld && quad < quads; ++i, quad += kRowThreads)
    norm.output.At<uint2>(row, 4 * quad) = Normalized(norm, quad, sum[i], inverse_rms);
}

struct SoftCapWork {
  RowBuffer logits;
  float cap;

  // What is not finite stays so, for the sampler to report.
  __device__ void operator()(int row, int column) const {
    const float logit = Read(logits, row, column);
    logits.At(row, column) = isfinite(logit) ? cap * tanhf(logit / cap) : logit;
  }
};

}  // namespace

void AddNormalized(const Gpu& gpu, const PostNormArgs& post, const NormArgs& norm) {
  Launch(gpu, PostNormKernel, EvenGrid(gpu, norm.output.rows, {norm.output.rows, kRowThreads}), post, norm);
}

void SoftCap(const Gpu& gpu, const RowBuffer& logits, int rows, float cap) {
  ForEachColumn(gpu, rows, logits.columns, SoftCapWork{logits, cap});
}

void Normalize(const Gpu& gpu, const NormArgs& args, const int32_t* sources) {
  Launch(gpu, NormalizeKernel, EvenGrid(gpu, args.output.rows, {args.output.rows, kRowThreads}), args,
         sources);
}

void Embed(const Gpu& gpu, const EmbedArgs& args, const NormArgs& norm) {
  Launch(gpu, EmbedKernel, EvenGrid(gpu, norm.output.rows, {norm.output.rows, kRowThreads}), args, norm);
}

}  // namespace iskra::cuda
