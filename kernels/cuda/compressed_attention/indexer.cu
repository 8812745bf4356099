// The lightning indexer. One kernel scores the entries of the rows that have too many, and another finds each
// row's top-k by a radix select.
//
// Before their waits both read only the origins and page tables, which the host wrote. Entries are prefetched
// to L2 then, which does no harm if Compress has yet to write them.
#include <algorithm>

#include "kernels/compressed_attention/rounding.h"
#include "kernels/cuda/common/mma.cuh"
#include "kernels/cuda/compressed_attention/rows.cuh"
#include "kernels/cuda/matmul/routing.cuh"
#include "kernels/cuda/select/block_scan.cuh"
#include "kernels/cuda/select/radix_select.cuh"

namespace iskra::cuda {
namespace {

constexpr int kRuns = kMaxIndexDim / kIndexDimStep;
constexpr int kWarpStrips = 2;
constexpr int kWarpEntries = kWarpStrips * kTileRows;
constexpr int kBlockEntries = kTaskWarps * kWarpEntries;
static_assert(kMaxIndexHeads * kRuns == kTaskThreads && kIndexDimStep == kIndexRounding.group);

// The rows that one launch takes.
struct RowChunk {
  int first_row;
  int rows;
};

// What is past the model's heads or dimensions is zero.
struct IndexQueries {
  uint4 heads[kMaxIndexHeads][kMaxIndexDim / 8 + 4];  // In FP16, and padded against bank conflicts.
  float weights[kMaxIndexHeads];
};

// Four neighbouring lanes hold a head, one group each.
__device__ void RoundQuery(int dim, float (&values)[kIndexDimStep]) {
  constexpr GroupRounding kRounding = kIndexRounding;
#pragma unroll
  for (int bit = 1; bit < kIndexDimStep; bit *= 2) {
#pragma unroll
    for (int i = 0; i < kIndexDimStep; ++i) {
      if ((i & bit) == 0) continue;
      const float sum = values[i - bit] + values[i];
      values[i] = values[i - bit] - values[i];
      values[i - bit] = sum;
    }
  }
#pragma unroll 1
  for (int bit = 1; bit * kIndexDimStep < dim; bit *= 2) {
    const float sign = (threadIdx.x & bit) != 0 ? -1 : 1;
#pragma unroll
    for (float& value : values) value = fmaf(sign, value, __shfl_xor_sync(kWholeWarp, value, bit));
  }
  const float factor = rsqrtf(static_cast<float>(dim));
  float peak = 0;
#pragma unroll
  for (float& value : values) peak = fmaxf(peak, fabsf(value *= factor));
  const float scale = kRounding.Scale(peak);
#pragma unroll
  for (float& value : values) value = kRounding.Round(value, scale);
}

__device__ void PrepareQueries(const CompressedArgs& args, int row, IndexQueries& queries) {
  const CompressedShape& shape = args.shape;
  const int head = threadIdx.x / kRuns;
  const int first = threadIdx.x % kRuns * kIndexDimStep;
  const bool real = head < shape.index_heads && first < shape.index_dim;
  const float* from = args.queries + int64_t{row} * shape.queries() + shape.index_queries_at() +
                      head * shape.index_dim + first;
  const float weight =
      real ? __ldcg(args.projected + int64_t{row} * args.projected_stride + shape.index_weights_at() + head)
           : 0;
  float4 quads[kIndexDimStep / 4];
#pragma unroll
  for (int i = 0; i < kIndexDimStep / 4; ++i) quads[i] = real ? LoadAs<float4>(from + 4 * i) : float4{};
  const CosSin<kIndexDimStep / 2> cos_sin(args, row, first, shape.index_dim);
  float values[kIndexDimStep];
#pragma unroll
  for (int i = 0; i < kIndexDimStep / 2; ++i) {
    const float2 pair = Rotated(PairOf(quads, i), cos_sin.of[i]);
    values[2 * i] = pair.x, values[2 * i + 1] = pair.y;
  }
  if (shape.rounded) RoundQuery(shape.index_dim, values);
#pragma unroll
  for (int i = 0; i < kIndexDimStep; i += 8) {
    const auto pack = [&](int at) { return PackHalves(values[i + at], values[i + at + 1]); };
    queries.heads[head][(first + i) / 8] = {pack(0), pack(2), pack(4), pack(6)};
  }
  if (first == 0) queries.weights[head] = weight;
  __syncthreads();
}

// A warp's entries are the rows of a product, and the heads its columns. A lane has batch neighbouring
// dimensions from each run of both, as a product may take its dimensions in any order. Lane i brings the
// place of entry `first` + i.
__device__ void ScoreEntries(const CompressedArgs& args, const IndexQueries& queries, int place, int first,
                             int entries, uint32_t* keys) {
  const CompressedShape& shape = args.shape;
  const int lane = LaneIndex();
  uint4 held[2 * kWarpStrips][kRuns];
#pragma unroll
  for (int i = 0; i < 2 * kWarpStrips; ++i) {
    const uint16_t* entry =
        args.cache.index + int64_t{__shfl_sync(kWholeWarp, place, 8 * i + lane / 4)} * shape.index_dim;
#pragma unroll
    for (int run = 0, dim = lane % 4 * 8; run < kRuns; ++run, dim += kIndexDimStep)
      held[i][run] = dim < shape.index_dim ? LoadAs<uint4>(entry + dim) : uint4{};
  }

  float scores[2 * kWarpStrips] = {};
#pragma unroll 1
  for (int head = 0; head < shape.index_heads; head += 8) {
    float products[kWarpStrips][4] = {};
#pragma unroll
    for (int run = 0; run < kRuns; ++run) {
      const uint4 query = queries.heads[head + lane / 4][4 * run + lane % 4];
#pragma unroll
      for (int s = 0; s < kWarpStrips; ++s) {
        const uint4 low = held[2 * s][run];
        const uint4 high = held[2 * s + 1][run];
        Mma(products[s], {low.x, high.x, low.y, high.y}, query.x, query.y);
        Mma(products[s], {low.z, high.z, low.w, high.w}, query.z, query.w);
      }
    }
#pragma unroll
    for (int i = 0; i < 4 * kWarpStrips; ++i) {
      scores[i / 2] =
          fmaf(queries.weights[head + lane % 4 * 2 + i % 2], fmaxf(products[i / 4][i % 4], 0), scores[i / 2]);
    }
  }
#pragma unroll
  for (int i = 0, entry = first + lane / 4; i < 2 * kWarpStrips; ++i, entry += 8) {
    const float score = LaneSum<4>(scores[i]);
    if (lane % 4 == i && entry < entries) keys[entry] = OrderedKey(score);
  }
}

// A task is one of `splits` parts of a row's entries.
__global__ void __maxnreg__(kTaskRegisters)
    ScoreEntriesKernel(const __grid_constant__ CompressedArgs args, IndexScores scores, RowChunk chunk,
                       int splits) {
  __shared__ IndexQueries queries;
  LetNextKernelStart();
  FetchArguments(args);
  ForEachTask(chunk.rows * splits, [&](int task) {
    const int row = chunk.first_row + task % chunk.rows;
    const RowOrigin origin = args.origins[row];
    const int entries = args.shape.entries().Finished(origin.position);
    const int first = task / chunk.rows * kBlockEntries;
    if (!args.shape.Selects(origin.position) || first >= entries) return;
    // A warp asks for its entries one step before it scores them.
    const auto fetch = [&](int at) {
      const int place =
          EntryPlace(args, origin, args.shape.index().LastToken(min(at + LaneIndex(), entries - 1)));
      const uint16_t* entry = args.cache.index + int64_t{place} * args.shape.index_dim;
      PrefetchToL2(entry);
      PrefetchToL2(entry + args.shape.index_dim - 1);
      return place;
    };
    int at = first + WarpIndex() * kWarpEntries;
    int next_place = fetch(at);
    WaitForEarlierKernels();
    PrepareQueries(args, row, queries);
    uint32_t* keys = scores.keys + int64_t{task % chunk.rows} * scores.stride;
#pragma unroll 1
    for (; at < entries; at += splits * kBlockEntries) {
      const int place = next_place;
      if (at + splits * kBlockEntries < entries) next_place = fetch(at + splits * kBlockEntries);
      ScoreEntries(args, queries, place, at, entries, keys);
    }
  });
}

constexpr int kSelectThreads = 512;
constexpr int kSelectRegisters = kTaskRegisters * kTaskThreads / kSelectThreads;

// A thread's run of a row's keys. It holds the first batch, which are all of them up to 4,096 entries.
class KeyRun {
 public:
  __device__ KeyRun(const uint32_t* keys, int entries) : keys_(keys) {
    const int length = RoundUp(CeilDiv(entries, kSelectThreads), 8);
    first_ = threadIdx.x * length;
    end_ = min(first_ + length, entries);
    held_ = Load(first_);
  }

  // Calls visit(entry, key) in order.
  template <typename Visit>
  __device__ void ForEach(const Visit& visit) const {
    KeyBatch batch = held_;
#pragma unroll 1
    for (int at = first_; at < end_; at += 8) {
      const KeyBatch next = Load(at + 8);
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        if (at + i < end_) visit(at + i, batch.keys[i]);
      }
      batch = next;
    }
  }

 private:
  struct KeyBatch {
    uint32_t keys[8];
  };

  __device__ KeyBatch Load(int at) const {
    if (at >= end_) return {};
    const uint4 low = LoadAs<uint4>(keys_ + at);
    const uint4 high = LoadAs<uint4>(keys_ + at + 4);
    return {{low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w}};
  }

  const uint32_t* keys_;
  int first_;
  int end_;
  KeyBatch held_;
};

using Select = RadixSelect<int, kSelectThreads>;

// The least key among the top-k, and how many of those equal it.
__device__ Select::Cutoff FindCutoff(const KeyRun& run, int top_k) {
  __shared__ Select select;
  return select.Find(
      top_k, run, [](int /*entry*/, uint32_t key) { return key; },
      [](int /*entry*/, uint32_t /*key*/) { return 1; },
      [](int own) { return BlockExclusiveSum<kSelectThreads, 1>({own})[0]; });
}

// A block takes a row, and lists its entries in their own order.
__global__ void __maxnreg__(kSelectRegisters)
    SelectEntriesKernel(const __grid_constant__ CompressedArgs args, IndexScores scores, RowChunk chunk) {
  LetNextKernelStart();
  if (IsSpareBlock(chunk.rows)) return;
  const CompressedShape& shape = args.shape;
  const int row = chunk.first_row + blockIdx.x;
  const RowOrigin origin = args.origins[row];
  FetchArguments(args);
  WaitForEarlierKernels();
  if (!shape.Selects(origin.position)) return;
  const KeyRun run(scores.keys + int64_t{blockIdx.x} * scores.stride,
                   shape.entries().Finished(origin.position));
  const Select::Cutoff cutoff = FindCutoff(run, shape.index_top_k);

  int greater = 0;
  int equal = 0;
  run.ForEach([&](int /*entry*/, uint32_t key) {
    greater += key > cutoff.key ? 1 : 0;
    equal += key == cutoff.key ? 1 : 0;
  });
  const auto before = BlockExclusiveSum<kSelectThreads, 2>({greater, equal});
  equal = before[1];
  int32_t* chosen = args.chosen + int64_t{row} * shape.index_top_k;
  int at = before[0] + min(equal, cutoff.ties);
  run.ForEach([&](int entry, uint32_t key) {
    if (key > cutoff.key || (key == cutoff.key && equal++ < cutoff.ties)) chosen[at++] = entry;
  });
  __syncthreads();
  for (int i = threadIdx.x; i < shape.index_top_k; i += kSelectThreads)
    chosen[i] = EntryPlace(args, origin, shape.index().LastToken(chosen[i]));
}

}  // namespace

void ChooseEntries(const Gpu& gpu, const CompressedArgs& args, const IndexScores& scores) {
  for (int first = 0; first < args.rows; first += scores.rows) {
    const RowChunk chunk{first, std::min(scores.rows, args.rows - first)};
    const int splits = std::max((args.rows > kFewRows ? 2 : 1) * gpu.sms / chunk.rows, 1);
    Launch(gpu, ScoreEntriesKernel, TaskGrid(gpu, args.rows, chunk.rows * splits), args, scores, chunk,
           splits);
    Launch(gpu, SelectEntriesKernel, EvenGrid(gpu, args.rows, {chunk.rows, kSelectThreads}), args, scores,
           chunk);
  }
}

}  // namespace iskra::cuda
