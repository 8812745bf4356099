// One kernel scores the entries of the rows that have too many, and another finds each row's best by the
// digits of their scores.
#include <algorithm>

#include "kernels/compressed_attention/rounding.h"
#include "kernels/cuda/common/mma.cuh"
#include "kernels/cuda/compressed_attention/rows.cuh"
#include "kernels/cuda/matmul/routing.cuh"

namespace iskra::cuda {
namespace {

constexpr int kRuns = kMaxIndexDim / kIndexDimStep;
constexpr int kWarpStrips = 2;
constexpr int kWarpEntries = kWarpStrips * kTileRows;
constexpr int kBlockEntries = kTaskWarps * kWarpEntries;
static_assert(kMaxIndexHeads * kRuns == kTaskThreads && kIndexDimStep == kIndexRounding.group);

// The rows that one launch takes.
struct Turn {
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
  const Turns<kIndexDimStep / 2> turns(args, row, first, shape.index_dim);
  float values[kIndexDimStep];
#pragma unroll
  for (int i = 0; i < kIndexDimStep / 2; ++i) {
    const float2 pair = Turned(PairOf(quads, i), turns.of[i]);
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

// A warp's entries are the rows of a product, and the heads its columns. A lane has eight neighbouring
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

// A task is one of `shares` shares of a row's entries.
__global__ void __maxnreg__(kTaskRegisters) ScoreEntriesKernel(const __grid_constant__ CompressedArgs args,
                                                               IndexScores scores, Turn turn, int shares) {
  __shared__ IndexQueries queries;
  LetNextKernelStart();
  FetchArguments(args);
  ForEachTask(turn.rows * shares, [&](int task) {
    const int row = turn.first_row + task % turn.rows;
    const RowOrigin origin = args.origins[row];
    const int entries = args.shape.entries().Finished(origin.position);
    const int first = task / turn.rows * kBlockEntries;
    if (!args.shape.Selects(origin.position) || first >= entries) return;
    // A warp asks for its entries one turn before it scores them.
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
    uint32_t* keys = scores.keys + int64_t{task % turn.rows} * scores.stride;
#pragma unroll 1
    for (; at < entries; at += shares * kBlockEntries) {
      const int place = next_place;
      if (at + shares * kBlockEntries < entries) next_place = fetch(at + shares * kBlockEntries);
      ScoreEntries(args, queries, place, at, entries, keys);
    }
  });
}

constexpr int kSelectThreads = 512;
constexpr int kSelectRegisters = kTaskRegisters * kTaskThreads / kSelectThreads;

// The sum over the block's earlier threads.
__device__ int SumBefore(int own) {
  __shared__ int warp_totals[kSelectThreads / kLanes];
  const int lane = LaneIndex();
  int sum = own;
#pragma unroll
  for (int step = 1; step < kLanes; step *= 2) {
    const int lower = __shfl_up_sync(kWholeWarp, sum, step);
    if (lane >= step) sum += lower;
  }
  __syncthreads();
  if (lane == kLanes - 1) warp_totals[threadIdx.x / kLanes] = sum;
  __syncthreads();
  return sum - own + __reduce_add_sync(kWholeWarp, lane < threadIdx.x / kLanes ? warp_totals[lane] : 0);
}

// A thread's run of a row's keys. It holds the first eight, which are all of them up to 4,096 entries.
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
    Eight eight = held_;
#pragma unroll 1
    for (int at = first_; at < end_; at += 8) {
      const Eight next = Load(at + 8);
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        if (at + i < end_) visit(at + i, eight.keys[i]);
      }
      eight = next;
    }
  }

 private:
  struct Eight {
    uint32_t keys[8];
  };

  __device__ Eight Load(int at) const {
    if (at >= end_) return {};
    const uint4 low = LoadAs<uint4>(keys_ + at);
    const uint4 high = LoadAs<uint4>(keys_ + at + 4);
    return {{low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w}};
  }

  const uint32_t* keys_;
  int first_;
  int end_;
  Eight held_;
};

// The least key that is kept, and how many that equal it are.
struct Cut {
  uint32_t key;
  int ties;
};

// Finds the key 11 bits at a time, from the top.
__device__ Cut FindCut(const KeyRun& run, int kept) {
  constexpr uint32_t kDigit = 4 * kSelectThreads - 1;
  __shared__ __align__(16) int counts[kDigit + 1];  // The greatest digit first.
  __shared__ Cut found;
  Cut cut{0, kept};
  uint32_t known = 0;
#pragma unroll 1
  for (int shift = 21; shift > -11; shift -= 11) {
    const int low_bit = max(shift, 0);
    reinterpret_cast<int4*>(counts)[threadIdx.x] = {};
    __syncthreads();
    run.ForEach([&](int /*entry*/, uint32_t key) {
      if ((key & known) == cut.key) atomicAdd(&counts[~key >> low_bit & kDigit], 1);
    });
    __syncthreads();
    const int4 four = reinterpret_cast<int4*>(counts)[threadIdx.x];
    const int own[4] = {four.x, four.y, four.z, four.w};
    int left = cut.ties - SumBefore(four.x + four.y + four.z + four.w);
#pragma unroll
    for (int i = 0; i < 4; left -= own[i++]) {
      if (left > 0 && left <= own[i]) found = {cut.key | (kDigit - 4 * threadIdx.x - i) << low_bit, left};
    }
    __syncthreads();
    cut = found;
    known |= kDigit << low_bit;
  }
  return cut;
}

// A block takes a row, and lists its entries in their own order.
__global__ void __maxnreg__(kSelectRegisters)
    SelectEntriesKernel(const __grid_constant__ CompressedArgs args, IndexScores scores, Turn turn) {
  LetNextKernelStart();
  if (IsSpareBlock(turn.rows)) return;
  const CompressedShape& shape = args.shape;
  const int row = turn.first_row + blockIdx.x;
  const RowOrigin origin = args.origins[row];
  FetchArguments(args);
  WaitForEarlierKernels();
  if (!shape.Selects(origin.position)) return;
  const KeyRun run(scores.keys + int64_t{blockIdx.x} * scores.stride,
                   shape.entries().Finished(origin.position));
  const Cut cut = FindCut(run, shape.index_top_k);

  int greater = 0;
  int equal = 0;
  run.ForEach([&](int /*entry*/, uint32_t key) {
    greater += key > cut.key ? 1 : 0;
    equal += key == cut.key ? 1 : 0;
  });
  equal = SumBefore(equal);
  int32_t* chosen = args.chosen + int64_t{row} * shape.index_top_k;
  int at = SumBefore(greater) + min(equal, cut.ties);
  run.ForEach([&](int entry, uint32_t key) {
    if (key > cut.key || (key == cut.key && equal++ < cut.ties)) chosen[at++] = entry;
  });
  __syncthreads();
  for (int i = threadIdx.x; i < shape.index_top_k; i += kSelectThreads)
    chosen[i] = EntryPlace(args, origin, shape.index().LastToken(chosen[i]));
}

}  // namespace

void ChooseEntries(const Gpu& gpu, const CompressedArgs& args, const IndexScores& scores) {
  for (int first = 0; first < args.rows; first += scores.rows) {
    const Turn turn{first, std::min(scores.rows, args.rows - first)};
    const int shares = std::max((args.rows > kFewRows ? 2 : 1) * gpu.sms / turn.rows, 1);
    Launch(gpu, ScoreEntriesKernel, TaskGrid(gpu, args.rows, turn.rows * shares), args, scores, turn, shares);
    Launch(gpu, SelectEntriesKernel, EvenGrid(gpu, args.rows, {turn.rows, kSelectThreads}), args, scores,
           turn);
  }
}

}  // namespace iskra::cuda
