// The compressor, fused with the RMSNorms, RoPE and KV cache writes that follow the first projection.
//
// A row has up to five tasks, and none needs the result of another of its sequence: what an entry takes from
// that sequence's tokens in this batch, it reads from their projections. A thread has two neighbouring
// dimensions of a key or an entry.
//
// Before its wait a task reads only weights, and the origins and page tables, which the host wrote.
#include <algorithm>

#include "kernels/cache_coding.h"
#include "kernels/compressed_attention/rounding.h"
#include "kernels/cuda/compressed_attention/rows.cuh"
#include "kernels/cuda/hadamard.cuh"
#include "kernels/cuda/normalize.cuh"
#include "kernels/cuda/softmax/online_softmax.cuh"

namespace iskra::cuda {
namespace {

// Those that every layer has come first.
enum class Task : uint8_t { kQuery, kKey, kInputs, kEntry, kIndexEntry };

int TasksPerRow(const CompressedShape& shape) {
  return 1 + static_cast<int>(shape.index_heads > 0 ? Task::kIndexEntry
                              : shape.ratio > 0     ? Task::kEntry
                                                    : Task::kKey);
}

struct Row {
  const CompressedArgs& args;
  const CompressorArgs& compress;
  int number;
  RowOrigin origin;

  // Of a token in this batch.
  __device__ const float* Projection(int token) const {
    return args.projected + int64_t{number - (origin.position - token)} * args.projected_stride;
  }
};

__device__ inline int OwnDimension() { return 2 * threadIdx.x; }

// The norm and RoPE of a key or an entry. What they need is fetched before the wait.
class Finisher {
 public:
  __device__ Finisher(const Row& row, const float* norm, int size, int position)
      : size_(size),
        epsilon_(row.args.shape.norm_epsilon),
        pair_(RotaryPair(row.args, OwnDimension(), size)) {
    if (OwnDimension() < size) weights_ = __ldg(reinterpret_cast<const float2*>(norm) + threadIdx.x);
    if (!IsRotary(row.args, pair_)) return;
    sincosf(static_cast<float>(position) * __ldg(row.compress.frequencies + pair_), &cos_sin_.y, &cos_sin_.x);
    cos_sin_ = {cos_sin_.x * row.compress.magnitude, cos_sin_.y * row.compress.magnitude};
  }

  // The threads past the end get zeros, whatever they bring.
  __device__ float2 Apply(float2 pair) const {
    static_assert(kTaskThreads == kRowThreads);
    if (OwnDimension() >= size_) pair = {};
    const float factor = BlockInverseRms(pair.x * pair.x + pair.y * pair.y, size_, epsilon_);
    return Rotated({pair.x * factor * weights_.x, pair.y * factor * weights_.y}, cos_sin_);
  }

  __device__ void SaveCosSin(const Row& row) const {
    if (IsRotary(row.args, pair_)) row.args.cos_sin[row.number * row.args.rotary_pairs + pair_] = cos_sin_;
  }

 private:
  int size_;
  float epsilon_;
  int pair_;
  float2 weights_{};
  float2 cos_sin_{1, 0};
};

// The scale of a group that kWidth lanes hold.
template <int kWidth>
__device__ float GroupScale(const GroupRounding& rounding, float2 pair) {
  return rounding.Scale(LaneMax<kWidth>(fmaxf(fabsf(pair.x), fabsf(pair.y))));
}

__device__ void CacheKey(const CompressedArgs& args, float2 pair, uint8_t* key) {
  using Coding = CacheCoding<CacheType::kFp8>;
  constexpr GroupRounding kRounding = kKeyRounding;
  constexpr float kCodeUnit = 256;                     // Coding reads a code as this much less than it is.
  constexpr float kLargest = kRounding.largest * 128;  // So that the scale fits FP16.
  const auto clamp = [](float value) { return fminf(fmaxf(value, -kLargest), kLargest); };
  const int dim = OwnDimension();
  const bool rounded = args.shape.rounded && dim < args.shape.head_dim - 2 * args.rotary_pairs;
  pair = {clamp(pair.x), clamp(pair.y)};
  const float scale = GroupScale<kRounding.group / 2>(kRounding, rounded ? pair : float2{});
  if (rounded) pair = {kRounding.Round(pair.x, scale), kRounding.Round(pair.y, scale)};

  uint8_t* own = key + args.layout.DimensionAt(dim);
  if (dim < args.layout.coded) {
    const uint16_t stored = FloatToHalf(scale * kCodeUnit);
    *reinterpret_cast<uint16_t*>(own) = Coding::Encode(pair.x, stored) | Coding::Encode(pair.y, stored) << 8;
    if (LaneIndex() == 0)
      *reinterpret_cast<uint16_t*>(key + args.layout.ScaleAt(dim / kRounding.group)) = stored;
  } else if (dim < args.layout.padded) {
    *reinterpret_cast<uint32_t*>(own) = PackHalves(pair.x, pair.y);
  }
}

__device__ void CacheIndexEntry(const CompressedShape& shape, float2 pair, uint16_t* entry) {
  constexpr GroupRounding kRounding = kIndexRounding;
  __shared__ float2 pairs[kTaskThreads];
  if (shape.rounded) {
    pairs[threadIdx.x] = pair;
    const float factor = Hadamard(&pairs[0].x, shape.index_dim, shape.index_dim);
    pair = {pairs[threadIdx.x].x * factor, pairs[threadIdx.x].y * factor};
    const float scale = GroupScale<kRounding.group / 2>(kRounding, pair);
    pair = {kRounding.Round(pair.x, scale), kRounding.Round(pair.y, scale)};
  }
  if (OwnDimension() < shape.index_dim)
    reinterpret_cast<uint32_t*>(entry)[threadIdx.x] =
        PackHalves(CacheableValue(pair.x), CacheableValue(pair.y));
}

// A weighted mean by an online softmax.
struct Pool {
  OnlineSoftmax<> softmax;
  float weighted = 0;

  __device__ void Add(float gate, float value) {
    const float rescale = softmax.RaiseMax(fmaxf(softmax.max_score, gate), kLog2E);
    const float probability = softmax.Probability(gate, kLog2E);
    softmax.Add(rescale, probability);
    weighted = fmaf(weighted, rescale, probability * value);
  }

  __device__ float Mean() const { return weighted / softmax.sum; }
};

// Waits for the entry that the row finishes. Its compressor's inputs start at `inputs_at` among a token's.
__device__ float2 MakeEntry(const Row& row, const CompressorShape& shape, const CompressorWeights& weights,
                            int inputs_at) {
  constexpr int kBatch = 8;  // Tokens whose loads are in flight together.
  const CompressedArgs& args = row.args;
  const int last = row.origin.position;
  const int own = last + 1 - shape.ratio;
  const Finisher finisher(row, weights.norm, shape.dim, own);
  Pool pools[2];
#pragma unroll 1
  for (int first = shape.overlaps ? max(own - shape.ratio, 0) : own; first <= last; first += kBatch) {
    const float* inputs[kBatch];
    float2 biases[kBatch];
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      const int token = min(first + i, last);
      const int column =
          min(OwnDimension(), shape.dim - 2) + (shape.overlaps && token >= own ? shape.dim : 0);
      const int place = token - own + (token < own ? shape.ratio : 0);
      biases[i] = __ldg(reinterpret_cast<const float2*>(weights.biases + place * shape.width() + column));
      const float* cached =
          args.cache.inputs + WindowPlace(args, row.origin, token) * args.shape.compressor_inputs();
      const float* fresh = row.Projection(token) + args.shape.entry_inputs_at();
      inputs[i] = (token >= row.origin.first_position ? fresh : cached) + inputs_at + column;
    }
    WaitForEarlierKernels();
    float2 values[kBatch];
    float2 gates[kBatch];
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      values[i] = LoadAs<float2>(inputs[i]);
      gates[i] = LoadAs<float2>(inputs[i] + shape.width());
    }
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      if (first + i > last) gates[i] = {-INFINITY, -INFINITY};
      pools[0].Add(gates[i].x + biases[i].x, values[i].x);
      pools[1].Add(gates[i].y + biases[i].y, values[i].y);
    }
  }
  return finisher.Apply({pools[0].Mean(), pools[1].Mean()});
}

__device__ void FinishEntry(const Row& row, bool of_index) {
  const CompressedArgs& args = row.args;
  const CompressedShape& shape = args.shape;
  if ((row.origin.position + 1) % shape.ratio != 0) return;
  const int64_t place = EntryPlace(args, row.origin, row.origin.position);
  const float2 pair = MakeEntry(row, of_index ? shape.index() : shape.entries(),
                                of_index ? row.compress.index : row.compress.entries,
                                of_index ? shape.entries().inputs() : 0);
  if (of_index) return CacheIndexEntry(shape, pair, args.cache.index + place * shape.index_dim);
  CacheKey(args, pair, args.cache.entries + place * args.layout.bytes());
}

__device__ void NormalizeQuery(const Row& row) {
  NormArgs norm = row.compress.query_norm;
  norm.residual = const_cast<float*>(row.Projection(row.origin.position));
  PrefetchNormWeights(norm);
  WaitForEarlierKernels();
  NormalizeRow(norm, 0, row.number);
}

__device__ void FinishKey(const Row& row) {
  const CompressedArgs& args = row.args;
  const int position = row.origin.position;
  const Finisher finisher(row, row.compress.key_norm, args.shape.head_dim, position);
  const int64_t place = WindowPlace(args, row.origin, position);
  WaitForEarlierKernels();
  const float2 pair = LoadAs<float2>(row.Projection(position) + args.shape.key_at() +
                                     min(OwnDimension(), args.shape.head_dim - 2));
  finisher.SaveCosSin(row);
  CacheKey(args, finisher.Apply(pair), args.cache.keys + place * args.layout.bytes());
}

__device__ void CacheInputs(const Row& row) {
  constexpr int kHeld =
      CeilDiv(kMaxCompressedDim + kMaxIndexDim, kTaskThreads);  // Four inputs to a dimension.
  const CompressedArgs& args = row.args;
  const int count = args.shape.compressor_inputs();
  const float* from = row.Projection(row.origin.position) + args.shape.entry_inputs_at();
  float* to = args.cache.inputs + WindowPlace(args, row.origin, row.origin.position) * count;
  WaitForEarlierKernels();
  float4 held[kHeld];
#pragma unroll
  for (int i = 0, at = 4 * threadIdx.x; i < kHeld; ++i, at += 4 * kTaskThreads)
    held[i] = at < count ? LoadAs<float4>(from + at) : float4{};
#pragma unroll
  for (int i = 0, at = 4 * threadIdx.x; i < kHeld && at < count; ++i, at += 4 * kTaskThreads)
    *reinterpret_cast<float4*>(to + at) = held[i];
}

__global__ void __maxnreg__(kTaskRegisters)
    CompressKernel(const __grid_constant__ CompressedArgs args,
                   const __grid_constant__ CompressorArgs compress, int first_task, int tasks) {
  LetNextKernelStart();
  FetchArguments(args, compress);
  ForEachTask(args.rows * tasks, [&](int number) {
    const Row row{args, compress, number % args.rows, args.origins[number % args.rows]};
    const auto task = static_cast<Task>(first_task + number / args.rows);
    if (task == Task::kQuery) return NormalizeQuery(row);
    if (task == Task::kKey) return FinishKey(row);
    if (task == Task::kInputs) return CacheInputs(row);
    FinishEntry(row, task == Task::kIndexEntry);
  });
}

}  // namespace

void Compress(const Gpu& gpu, const CompressedArgs& args, const CompressorArgs& compress) {
  const auto launch = [&](int first, int end) {
    if (first < end)
      Launch(gpu, CompressKernel, TaskGrid(gpu, args.rows, args.rows * (end - first)), args, compress, first,
             end - first);
  };
  const int tasks = TasksPerRow(args.shape);
  const int together = compress.shares_pages ? std::min(tasks, static_cast<int>(Task::kEntry)) : tasks;
  launch(0, together);
  launch(together, tasks);
}

}  // namespace iskra::cuda
