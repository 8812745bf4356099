#include <algorithm>

#include "kernels/cuda/common/tasks.cuh"
#include "kernels/cuda/experts/products.cuh"
#include "kernels/cuda/hyper_connections/hyper_connections.h"
#include "kernels/cuda/matmul/routing.cuh"
#include "kernels/cuda/normalize.cuh"

namespace iskra::cuda {
namespace {

// A warp holds a mix. Lane 4i + j has M[i][j]; these have the rest, and the residuals' sum of squares.
constexpr int kInLane = kMaxResiduals * kMaxResiduals;
constexpr int kOutLane = kInLane + kMaxResiduals;
constexpr int kSquaresLane = kOutLane + kMaxResiduals;
static_assert(kMaxResiduals * kTileColumns == kTaskThreads && kTaskThreads == kRowThreads);

// Where this lane's number stands in the model's mix, or -1.
__device__ int MixIndex(const HyperConnectionShape& shape, int mixes) {
  const int lane = LaneIndex();
  const int from = lane / kMaxResiduals;
  const int residual = lane % kMaxResiduals;
  if (residual >= shape.count || lane >= kSquaresLane || (lane < kInLane && from >= shape.count)) return -1;
  const int index = residual + (lane < kInLane    ? shape.matrix_at() + from * shape.count
                                : lane < kOutLane ? 0
                                                  : shape.out_at());
  return index < mixes ? index : -1;
}

// Makes the matrix's logits doubly stochastic, and leaves the other lanes as they are.
__device__ float Sinkhorn(const HyperConnectionShape& shape, float mix) {
  const bool real = LaneIndex() < kInLane && MixIndex(shape, shape.mixes()) >= 0;
  const auto divide = [&](float value, float sum) { return real ? __fdividef(value, sum) : 0; };
  const float highest = LaneMax<kMaxResiduals>(real ? mix : -INFINITY);
  float value = real ? Exp2((mix - highest) * kLog2E) : 0;
  value = divide(value, LaneSum<kMaxResiduals>(value)) + (real ? shape.epsilon : 0);
#pragma unroll 1
  for (int round = 0; round < shape.rounds; ++round) {
    if (round > 0) value = divide(value, LaneSum<kMaxResiduals>(value) + shape.epsilon);
    float column = value + __shfl_xor_sync(kWholeWarp, value, kMaxResiduals);
    column += __shfl_xor_sync(kWholeWarp, column, 2 * kMaxResiduals);
    value = divide(value, column + shape.epsilon);
  }
  return LaneIndex() < kInLane ? value : mix;
}

__device__ inline float* ResidualAt(const HyperConnectionArgs& args, int row, int residual) {
  return args.residuals + int64_t{row * args.shape.count + residual} * args.stride;
}

// Waits for two columns of a token's result.
__device__ float2 ReadResult(const HyperConnectionArgs& args, const SublayerResult& result, int token,
                             int column) {
  using enum SublayerResult::Kind;
  const auto load = [&](int row) {
    return LoadAs<float2>(result.rows + int64_t{row} * args.stride + column);
  };
  if (result.kind == kEmbedding || result.kind == kPlain) {
    WaitForEarlierKernels();
    return load(token);
  }
  const ExpertChoice choice = WeightedChoice(result.routing, token);
  WaitForEarlierKernels();
  float2 sum{};
  ForEachProduct(result.routing, choice, load,
                 [&](float weight, float2 pair) { sum = PlusTimes(sum, weight, pair); });
  return sum;
}

// A warp works out two columns a lane of each of a token's new residuals.
__device__ void MixResult(const HyperConnectionArgs& args, const SublayerResult& result, int token,
                          int column, float2 (&residuals)[kMaxResiduals]) {
  const bool first = result.kind == SublayerResult::Kind::kEmbedding;
  float mix = LaneIndex() >= kOutLane && MixIndex(args.shape, args.shape.mixes()) >= 0 ? 1 : 0;
  float2 before[kMaxResiduals] = {};
  if (!first) {
    mix = __ldcg(args.mix + token * kLanes + LaneIndex());
#pragma unroll
    for (int from = 0; from < kMaxResiduals; ++from) {
      if (from < args.shape.count) before[from] = LoadAs<float2>(ResidualAt(args, token, from) + column);
    }
    if (args.defers_sinkhorn) mix = Sinkhorn(args.shape, mix);
  }
  const float2 change = ReadResult(args, result, token, column);
#pragma unroll
  for (int to = 0; to < kMaxResiduals; ++to) {
    residuals[to] = PlusTimes(float2{}, __shfl_sync(kWholeWarp, mix, kOutLane + to), change);
#pragma unroll
    for (int from = 0; from < kMaxResiduals; ++from)
      residuals[to] =
          PlusTimes(residuals[to], __shfl_sync(kWholeWarp, mix, from * kMaxResiduals + to), before[from]);
  }
}

// Warp w projects values 32w to 32w + 31 of a tile's [residual][column]. A lane has its own number's weights.
struct ProjectionTile {
  float4 weights[kLanes / 4];

  __device__ ProjectionTile(const HyperConnectionArgs& args, int tile) {
    const HyperConnectionShape& shape = args.shape;
    const int index = MixIndex(shape, args.mixes);
    const int residual = WarpIndex() / 2;
    const int first = tile * kTileColumns + WarpIndex() % 2 * kLanes;
    const float* from = args.projection + (index * shape.count + residual) * shape.hidden + first;
#pragma unroll
    for (int i = 0; i < kLanes / 4; ++i) {
      const bool real = index >= 0 && residual < shape.count && first + 4 * i < shape.hidden;
      weights[i] = real ? __ldg(reinterpret_cast<const float4*>(from) + i) : float4{};
    }
  }

  __device__ float Times(const float* values) const {
    float4 sums{};
#pragma unroll
    for (int i = 0; i < kLanes / 4; ++i) {
      const float4 w = weights[i];
      const float4 v = reinterpret_cast<const float4*>(values)[i];
      sums = {fmaf(w.x, v.x, sums.x), fmaf(w.y, v.y, sums.y), fmaf(w.z, v.z, sums.z), fmaf(w.w, v.w, sums.w)};
    }
    return (sums.x + sums.y) + (sums.z + sums.w);
  }
};

// A task is a tile of columns, for one of `parts` parts of the rows. Those go eight at a time, one to a
// warp.
__global__ void __maxnreg__(kTaskRegisters)
    ScatterKernel(const __grid_constant__ HyperConnectionArgs args,
                  const __grid_constant__ SublayerResult result, int parts) {
  __shared__ __align__(16) float values[kTaskWarps][kMaxResiduals * kTileColumns];
  __shared__ float products[kTaskWarps][kTaskWarps][kLanes];
  LetNextKernelStart();
  FetchArguments(args, result);
  const int lane = LaneIndex();
  const int warp = WarpIndex();
  const int tiles = args.stride / kTileColumns;
  ForEachTask(tiles * parts, [&](int task) {
    const int tile = task % tiles;
    const int column = tile * kTileColumns + 2 * lane;
    const ProjectionTile projection(args, tile);
#pragma unroll 1
    for (int first = task / tiles * kTaskWarps; first < args.rows; first += parts * kTaskWarps) {
      const int token = first + warp;
      float squares = 0;
      if (token < args.rows) {
        float2 residuals[kMaxResiduals];
        MixResult(args, result, token, column, residuals);
#pragma unroll
        for (int i = 0; i < kMaxResiduals; ++i) {
          if (i < args.shape.count)
            *reinterpret_cast<float2*>(ResidualAt(args, token, i) + column) = residuals[i];
          reinterpret_cast<float2*>(values[warp])[i * kLanes + lane] = residuals[i];
          squares += residuals[i].x * residuals[i].x + residuals[i].y * residuals[i].y;
        }
      }
      __syncthreads();
#pragma unroll 2
      for (int i = 0; i < min(kTaskWarps, args.rows - first); ++i)
        products[i][warp][lane] = projection.Times(values[i] + warp * kLanes);
      squares = LaneSum(squares);
      __syncthreads();
      if (token >= args.rows) continue;
      float sum = 0;
#pragma unroll
      for (int i = 0; i < kTaskWarps; ++i) sum += products[warp][i][lane];
      args.partials[(token * tiles + tile) * kLanes + lane] = lane == kSquaresLane ? squares : sum;
    }
  });
  ClearCounts(result.routing);
}

// Every warp gets the sums over a row's tiles.
__device__ float SumTiles(const HyperConnectionArgs& args, int row) {
  constexpr int kBatch = 8;
  __shared__ float warp_sums[kTaskWarps][kLanes];
  const int lane = LaneIndex();
  const int tiles = args.stride / kTileColumns;
  float sum = 0;
#pragma unroll 1
  for (int first = WarpIndex(); first < tiles; first += kBatch * kTaskWarps) {
    float loaded[kBatch];
#pragma unroll
    for (int i = 0, tile = first; i < kBatch; ++i, tile += kTaskWarps)
      loaded[i] = tile < tiles ? __ldcg(args.partials + (row * tiles + tile) * kLanes + lane) : 0;
#pragma unroll
    for (const float partial : loaded) sum += partial;
  }
  warp_sums[WarpIndex()][lane] = sum;
  __syncthreads();
  sum = 0;
#pragma unroll
  for (const auto& sums : warp_sums) sum += sums[lane];
  return sum;
}

// Four columns of each residual.
struct ResidualQuads {
  float4 quads[kMaxResiduals];

  __device__ void Load(const HyperConnectionArgs& args, int row, int quad) {
#pragma unroll
    for (int i = 0; i < kMaxResiduals; ++i) {
      const bool real = i < args.shape.count && 4 * quad < args.stride;
      quads[i] = real ? LoadAs<float4>(ResidualAt(args, row, i) + 4 * quad) : float4{};
    }
  }

  __device__ float4 Weighted(const float (&weights)[kMaxResiduals]) const {
    float4 sum{};
#pragma unroll
    for (int i = 0; i < kMaxResiduals; ++i) sum = PlusTimes(sum, weights[i], quads[i]);
    return sum;
  }
};

__global__ void __maxnreg__(kTaskRegisters)
    GatherKernel(const __grid_constant__ HyperConnectionArgs args, const __grid_constant__ NormArgs norm) {
  constexpr int kHeld = 4;  // Quads whose loads are in flight beside those of the mix.
  LetNextKernelStart();
  if (IsSpareBlock(args.rows)) return;
  const int row = blockIdx.x;
  const int lane = LaneIndex();
  const int index = MixIndex(args.shape, args.mixes);
  const float scale = index >= 0 ? __ldg(args.scales + min(index / args.shape.count, 2)) : 0;
  const float bias = index >= 0 ? __ldg(args.biases + index) : 0;
  FetchArguments(args, norm);
  PrefetchNormWeights(norm);
  WaitForEarlierKernels();

  ResidualQuads held[kHeld];
#pragma unroll
  for (int i = 0; i < kHeld; ++i) held[i].Load(args, row, threadIdx.x + i * kTaskThreads);
  const float sum = SumTiles(args, row);
  const float values = static_cast<float>(args.shape.count * args.shape.hidden);
  float mix = sum * rsqrtf(__shfl_sync(kWholeWarp, sum, kSquaresLane) / values + norm.epsilon) * scale + bias;
  if (lane >= kInLane) mix = lane < kOutLane ? Sigmoid(mix) + args.shape.epsilon : 2 * Sigmoid(mix);
  if (index < 0) mix = 0;

  float weights[kMaxResiduals];
#pragma unroll
  for (int i = 0; i < kMaxResiduals; ++i) weights[i] = __shfl_sync(kWholeWarp, mix, kInLane + i);
  const int quads = args.stride / 4;
#pragma unroll
  for (int i = 0, quad = threadIdx.x; i < kHeld && quad < quads; ++i, quad += kTaskThreads)
    ResidualRow(norm, row)[quad] = held[i].Weighted(weights);
#pragma unroll 1
  for (int quad = threadIdx.x + kHeld * kTaskThreads; quad < quads; quad += kTaskThreads) {
    held[0].Load(args, row, quad);
    ResidualRow(norm, row)[quad] = held[0].Weighted(weights);
  }
  NormalizeRow(norm, row, row);
  if (WarpIndex() == 0)
    args.mix[row * kLanes + lane] = args.defers_sinkhorn ? mix : Sinkhorn(args.shape, mix);
}

}  // namespace

void ScatterToResiduals(const Gpu& gpu, const HyperConnectionArgs& args, const SublayerResult& result) {
  const int tiles = args.stride / kTileColumns;
  // Enough for several waves, so that the SMs end together.
  const int parts = std::min(CeilDiv(args.rows, kTaskWarps), CeilDiv(16 * gpu.sms, tiles));
  Launch(gpu, ScatterKernel, TaskGrid(gpu, args.rows, tiles * parts), args, result, parts);
}

void GatherResiduals(const Gpu& gpu, const HyperConnectionArgs& args, const NormArgs& norm) {
  Launch(gpu, GatherKernel, EvenGrid(gpu, args.rows, {args.rows, kTaskThreads}), args, norm);
}

}  // namespace iskra::cuda
