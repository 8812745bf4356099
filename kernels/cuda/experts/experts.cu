// A block sorts one token. Up to 32 tokens, every block works out all their choices, which spares a launch.
#include "kernels/cuda/common/launch.cuh"
#include "kernels/cuda/experts/experts.h"
#include "kernels/cuda/experts/products.cuh"
#include "kernels/cuda/matmul/routing.cuh"
#include "kernels/cuda/matmul/split_norm.cuh"
#include "kernels/cuda/normalize.cuh"
#include "kernels/cuda/select/block_scan.cuh"

namespace iskra::cuda {
namespace {

constexpr int kWarps = kRowThreads / kLanes;
constexpr int kFewTokens = 32;
static_assert(kMaxExperts == 2 * kRowThreads);

// Leaves each choice's row counted from its expert's first.
__global__ void __launch_bounds__(kRowThreads) ChooseKernel(const __grid_constant__ Routing routing) {
  LetNextKernelStart();
  WaitForEarlierKernels();
  const int token = blockIdx.x * kWarps + WarpIndex();
  if (token >= routing.tokens) return;
  ExpertChoice choice = TopKExperts(routing, token);
  if (LaneIndex() < routing.active) choice.row = atomicAdd(routing.counts + choice.expert, 1);
  if (LaneIndex() <= routing.active) ChoicesOf(routing, token)[LaneIndex()] = choice;
}

// Given the tokens of experts 2t and 2t + 1 by thread t, finds where each expert's rows start. Block 0 lists
// the groups.
__device__ void PlaceExperts(const Routing& routing, const int (&counts)[2], int* first_rows) {
  const int rows = RoundUp(counts[0], 8) + RoundUp(counts[1], 8);
  const int groups =
      blockIdx.x == 0 ? CeilDiv(counts[0], routing.group_rows) + CeilDiv(counts[1], routing.group_rows) : 0;
  auto [row, group] = BlockExclusiveSum<kRowThreads, 2>({rows, groups});
#pragma unroll
  for (int i = 0; i < 2; ++i) {
    const int expert = 2 * threadIdx.x + i;
    first_rows[expert] = row;
#pragma unroll 1
    for (int done = 0; done < counts[i] && blockIdx.x == 0; done += routing.group_rows)
      routing.groups[group++] = {expert, row + done, min(routing.group_rows, counts[i] - done)};
    row += RoundUp(counts[i], 8);
  }
  if (blockIdx.x == 0 && threadIdx.x == kRowThreads - 1) *routing.group_count = group;
  __syncthreads();
}

template <bool kFew>
__global__ void __launch_bounds__(kRowThreads)
    SortKernel(const __grid_constant__ Routing routing, Operand normed, const float* factors, Operand sorted,
               int chunks) {
  __shared__ uint32_t expert_tokens[kMaxExperts];  // With few tokens, a bit for each.
  __shared__ int first_rows[kMaxExperts];
  __shared__ ExpertChoice choices[kLanes];
  LetNextKernelStart();
  if (IsSpareBlock(routing.tokens)) return;
  const int token = blockIdx.x;
  const int lane = LaneIndex();
  expert_tokens[2 * threadIdx.x] = expert_tokens[2 * threadIdx.x + 1] = 0;
  FetchArguments(routing);
  __syncthreads();
  WaitForEarlierKernels();

  const auto read = [&](int chunk) {
    return chunk < chunks ? __ldcg(&normed.At<uint4>(token, 8 * chunk)) : uint4{};
  };
  uint4 ahead[2] = {read(threadIdx.x), read(threadIdx.x + kRowThreads)};
  const float factor = factors != nullptr ? __ldcg(factors + token) : 0;

  int counts[2];
  ExpertChoice choice;
  if constexpr (kFew) {
#pragma unroll 1
    for (int other = WarpIndex(); other < routing.tokens; other += kWarps) {
      choice = TopKExperts(routing, other);
      if (lane < routing.active) atomicOr(&expert_tokens[choice.expert], 1U << other);
      if (other == token) choices[lane] = choice;
    }
    __syncthreads();
    choice = choices[lane];
    if (lane < routing.active) choice.row = __popc(expert_tokens[choice.expert] & ((1U << token) - 1));
  } else {
    choice = ReadChoice(routing, token);
  }
#pragma unroll
  for (int i = 0, expert = 2 * threadIdx.x; i < 2; ++i, ++expert)
    counts[i] = kFew                       ? __popc(expert_tokens[expert])
                : expert < routing.experts ? __ldcg(routing.counts + expert)
                                           : 0;
  PlaceExperts(routing, counts, first_rows);
  choice.row = lane < routing.active ? choice.row + first_rows[choice.expert] : routing.sorted_rows() + token;
  if (threadIdx.x <= routing.active) ChoicesOf(routing, token)[lane] = choice;
  if (threadIdx.x < routing.active) routing.row_factors[choice.row] = factor;

#pragma unroll 1
  for (int first = 0; first < chunks; first += kRowThreads) {
    const int chunk = first + threadIdx.x;
    const uint4 halves = ahead[0];
    ahead[0] = ahead[1];
    ahead[1] = read(chunk + 2 * kRowThreads);
#pragma unroll 1
    for (int i = 0; i < routing.active; ++i) {
      const int row = __shfl_sync(kWholeWarp, choice.row, i);
      if (chunk < chunks) sorted.At<uint4>(row, 8 * chunk) = halves;
    }
  }
}

// out = what start(quad) gives, plus a token's weighted products, for the thread's quads of a row. Returns
// their sum of squares. No product writes the padding of its row, so that stays zero.
template <typename Start>
__device__ float SumProducts(const Routing& routing, const float* products, int quads, const Start& start,
                             float4* out) {
  const ExpertChoice choice = WeightedChoice(routing, blockIdx.x);
  float squares = 0;
  for (int first = 0; first < quads; first += kRowThreads) {
    const int quad = min(first + static_cast<int>(threadIdx.x), quads - 1);
    float4 sum = start(quad);
    ForEachProduct(
        routing, choice,
        [&](int row) {
          return __ldcg(reinterpret_cast<const float4*>(products) + int64_t{row} * quads + quad);
        },
        [&](float weight, float4 v) { sum = PlusTimes(sum, weight, v); });
    if (first + threadIdx.x < quads) out[quad] = sum, squares += Squares(sum);
  }
  return squares;
}

__global__ void __launch_bounds__(kRowThreads)
    CombinePromptKernel(const __grid_constant__ Routing routing, const float* products,
                        const __grid_constant__ NormArgs norm) {
  LetNextKernelStart();
  WaitForEarlierKernels();
  ClearCounts(routing);
  float4* residual = ResidualRow(norm, blockIdx.x);
  SumProducts(
      routing, products, norm.stride / 4, [&](int quad) { return __ldcg(residual + quad); }, residual);
  NormalizeRow(norm, blockIdx.x, blockIdx.x);
}

__global__ void __launch_bounds__(kRowThreads, 2)
    SumExpertsKernel(const __grid_constant__ Routing routing, const float* products, ExpertSum sum) {
  LetNextKernelStart();
  if (IsSpareBlock(routing.tokens)) return;
  const int quads = sum.output.stride / 4;
  const bool normed = sum.routed_norm != nullptr;
  if (normed) {
    PrefetchNormWeights({.stride = sum.output.stride, .weights = sum.routed_norm});
    PrefetchNormWeights({.stride = sum.output.stride, .weights = sum.shared_norm});
  }
  WaitForEarlierKernels();
  ClearCounts(routing);
  auto* out = reinterpret_cast<float4*>(sum.output.From(blockIdx.x).data);
  const auto* shared =
      reinterpret_cast<const float4*>(products) + (int64_t{routing.sorted_rows()} + blockIdx.x) * quads;
  float shared_squares = 0;
#pragma unroll 4
  for (int quad = threadIdx.x; quad < quads && normed; quad += kRowThreads)
    shared_squares += Squares(shared[quad]);
  const float squares = SumProducts(routing, products, quads, [](int /*quad*/) { return float4{}; }, out);
  if (!normed) return;
  const float routed_factor = BlockInverseRms<0>(squares, sum.output.columns, sum.epsilon);
  const float shared_factor = BlockInverseRms<1>(shared_squares, sum.output.columns, sum.epsilon);
#pragma unroll 4
  for (int quad = threadIdx.x; quad < quads; quad += kRowThreads) {
    out[quad] = PlusTimes(Weighted(out[quad], routed_factor, sum.routed_norm, quad), 1,
                          Weighted(shared[quad], shared_factor, sum.shared_norm, quad));
  }
}

// A warp takes 64 columns of a token. The gate-up product has settled all but `products`.
__global__ void __launch_bounds__(kRowThreads)
    CombineGeneratedKernel(const __grid_constant__ Routing routing, const float* products,
                           const __grid_constant__ MatmulArgs update) {
  LetNextKernelStart();
  const int lane = LaneIndex();
  const int tiles = update.stride / kTileColumns;
#pragma unroll 1
  for (int task = WarpIndex() * gridDim.x + blockIdx.x; task < routing.tokens * tiles;
       task += kWarps * gridDim.x) {
    const int token = task / tiles;
    const int output = task % tiles * kTileColumns + lane / 8 * kTileRows + lane % 8;
    ResidualUpdate<1> residual;
    residual.Fetch(update, token, token + 1, output);
    const ExpertChoice choice = WeightedChoice(routing, token);
    WaitForEarlierKernels();
    float sums[2] = {};
    const auto load = [&](int row) {
      const float* product = products + row * update.stride + output;
      return float2{__ldcg(product), __ldcg(product + 8)};
    };
    ForEachProduct(routing, choice, load, [&](float weight, float2 pair) {
      sums[0] = fmaf(weight, pair.x, sums[0]);
      sums[1] = fmaf(weight, pair.y, sums[1]);
    });
    residual.Apply<1>(update, token, token + 1, output, {{sums[0], sums[1]}});
  }
  WaitForEarlierKernels();
  ClearCounts(routing);
}

}  // namespace

void SortTokens(const Gpu& gpu, const Routing& routing, const Operand& normed, const float* factors,
                const Operand& sorted, int columns) {
  const bool few = routing.tokens <= kFewTokens;
  if (!few) Launch(gpu, ChooseKernel, {CeilDiv(routing.tokens, kWarps), kRowThreads}, routing);
  Launch(gpu, few ? SortKernel<true> : SortKernel<false>,
         EvenGrid(gpu, routing.tokens, {routing.tokens, kRowThreads}), routing, normed, factors, sorted,
         RoundUp(columns, kTileColumns) / 8);
}

void CombinePrompt(const Gpu& gpu, const Routing& routing, const float* products, const NormArgs& norm) {
  Launch(gpu, CombinePromptKernel, {routing.tokens, kRowThreads}, routing, products, norm);
}

void SumExperts(const Gpu& gpu, const Routing& routing, const float* products, const ExpertSum& sum) {
  Launch(gpu, SumExpertsKernel, EvenGrid(gpu, routing.tokens, {routing.tokens, kRowThreads}), routing,
         products, sum);
}

void CombineGenerated(const Gpu& gpu, const Routing& routing, const float* products,
                      const MatmulArgs& update) {
  Launch(gpu, CombineGeneratedKernel, EvenGrid(gpu, routing.tokens, {gpu.sms, kRowThreads}), routing,
         products, update);
}

}  // namespace iskra::cuda
