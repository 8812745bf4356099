// Sparse multi-query attention (MQA) over a sliding window and compressed entries, with an online softmax.
//
// A block takes 16 heads of one row through its keys, 32 at a time. Each warp has 64 of the dimensions, and
// each lane 16 neighbouring ones, of queries, keys and outputs alike: a product may take its dimensions in
// any order. So keys go straight from the KV cache to the registers, and only the scores pass through shared
// memory.
//
// In prefill a row is one such task for each 16 heads. In decode a row's keys are split (flash-decoding), and
// a second kernel merges the splits.
//
// Before their waits both read the origins and page tables, which the host wrote. The second also reads the
// sinks, and the cos_sin of Compress, which the first settles.
#include "kernels/cache_coding.h"
#include "kernels/compressed_attention/rounding.h"
#include "kernels/cuda/common/mma.cuh"
#include "kernels/cuda/compressed_attention/rows.cuh"
#include "kernels/cuda/softmax/online_softmax.cuh"

namespace iskra::cuda {
namespace {

constexpr int kHeads = kTileRows;
constexpr int kTileKeys = kLanes;
constexpr int kLeastSplitKeys = 2 * kTileKeys;
constexpr int kPairs = KeyLayout::kRun / 2;          // Of a lane.
constexpr int kHeadThreads = kTaskThreads / kHeads;  // That do a head's softmax, two keys each.
static_assert(kTaskWarps * 4 * KeyLayout::kRun == kMaxCompressedDim && 2 * kHeadThreads == kTileKeys);

// What a row attends to: its window, and then its entries.
struct RowKeys {
  RowOrigin origin;
  bool selects;
  int window;
  int count;

  __device__ RowKeys(const CompressedArgs& args, int row)
      : origin(args.origins[row]),
        selects(args.shape.Selects(origin.position)),
        window(min(origin.position + 1, args.shape.window)),
        count(window + (selects ? args.shape.index_top_k : args.shape.entries().Finished(origin.position))) {}

  __device__ int split_keys() const {
    return max(RoundUp(CeilDiv(count, kMaxCompressedSplits), kTileKeys), kLeastSplitKeys);
  }

  // Past the end it is the last again, so that every value is finite.
  __device__ const uint8_t* Address(const CompressedArgs& args, int row, int key) const {
    const int entry = min(key, count - 1) - window;
    if (entry < 0)
      return args.cache.keys + WindowPlace(args, origin, origin.position + 1 + entry) * args.layout.bytes();
    const int64_t place = selects ? __ldcg(args.chosen + int64_t{row} * args.shape.index_top_k + entry)
                                  : EntryPlace(args, origin, args.shape.entries().LastToken(entry));
    return args.cache.entries + place * args.layout.bytes();
  }
};

// The rows are padded against bank conflicts.
struct Exchange {
  float2 products[kTaskWarps][kHeads][kHeadThreads + 4];  // Each warp's part of the scores.
  uint32_t probabilities[kHeads][kHeadThreads + 4];       // Pairs in FP16.
  float factors[kHeads];                                  // For the outputs.
  float squares[kTaskWarps][kHeads];
  const uint8_t* keys[kTaskThreads];  // The addresses of as many tiles as they fill.
};

__device__ inline int FirstDimension() {
  return (threadIdx.x / kLanes * 4 + threadIdx.x % 4) * KeyLayout::kRun;
}

// Of an 8 x 8 matrix that a warp holds, as mma.sync lays it out.
__device__ inline uint32_t Transposed(uint32_t pair) {
  asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(pair));
  return pair;
}

// After RMSNorm and RoPE, as the A operands of four products. Heads past the last repeat it.
__device__ void LoadQueries(const CompressedArgs& args, int row, int first_head, Exchange& exchange,
                            uint32_t (&queries)[kPairs / 2][4]) {
  const CompressedShape& shape = args.shape;
  const int dim = FirstDimension();
  const int own = LaneIndex() / 4;
  float4 quads[2][kPairs / 2];
#pragma unroll
  for (int i = 0; i < kPairs; ++i) {
    const int head = min(first_head + own + 8 * (i % 2), shape.heads - 1);
    const float* from = args.queries + int64_t{row} * shape.queries() + head * shape.head_dim + dim;
    quads[i % 2][i / 2] = dim + i / 2 * 4 < shape.head_dim ? LoadAs<float4>(from + i / 2 * 4) : float4{};
  }
  const CosSin<kPairs> cos_sin(args, row, dim, shape.head_dim);
#pragma unroll
  for (int side = 0; side < 2; ++side) {
    float squares = 0;
#pragma unroll
    for (const float4 v : quads[side])
      squares = fmaf(v.x, v.x, fmaf(v.y, v.y, fmaf(v.z, v.z, fmaf(v.w, v.w, squares))));
    exchange.squares[threadIdx.x / kLanes][own + 8 * side] = LaneSum<4>(squares);
  }
  __syncthreads();
#pragma unroll
  for (int side = 0; side < 2; ++side) {
    float squares = 0;
#pragma unroll
    for (const auto& of_warp : exchange.squares) squares += of_warp[own + 8 * side];
    const float factor = rsqrtf(__fdividef(squares, static_cast<float>(shape.head_dim)) + shape.norm_epsilon);
#pragma unroll
    for (int i = 0; i < kPairs; ++i) {
      const float2 rotated = Rotated(PairOf(quads[side], i), cos_sin.of[i]);
      queries[i / 2][i % 2 * 2 + side] = PackHalves(rotated.x * factor, rotated.y * factor);
    }
  }
}

// pairs[j] is the lane's part of key 8j + lane / 4, in FP16.
struct KeyTile {
  uint32_t pairs[kTileKeys / 8][kPairs];

  // A branch among the loads would make each wait for the one before. So a lane with codes loads all the
  // scales in place of a second half, and a lane past the end, whose queries are zero, repeats the last.
  __device__ KeyTile(const KeyLayout& layout, const uint8_t* const* keys) {
    const int dim = min(FirstDimension(), layout.padded - KeyLayout::kRun);
    const bool coded = dim < layout.coded;
    const int low_at = layout.DimensionAt(dim);
    const int high_at = coded ? layout.ScaleAt(0) : low_at + int{sizeof(uint4)};
#pragma unroll
    for (int j = 0; j < kTileKeys / 8; ++j) {
      const uint8_t* key = keys[8 * j + LaneIndex() / 4];
      const uint4 halves[2] = {LoadAs<uint4>(key + low_at), LoadAs<uint4>(key + high_at)};
      memcpy(pairs[j], halves, sizeof(halves));
    }
    if (coded) Decode(dim / kKeyRounding.group);
  }

 private:
  __device__ void Decode(int group) {
#pragma unroll
    for (auto& key : pairs) {
      const bool upper = group >= 4;
      const uint16_t scale =
          __byte_perm(upper ? key[6] : key[4], upper ? key[7] : key[5], 0x10 + group % 4 * 0x22);
#pragma unroll
      for (int i = kPairs - 1; i >= 0; --i) {
        const uint32_t codes = __byte_perm(key[i / 2], 0, i % 2 == 0 ? 0x4140 : 0x4342);
        key[i] = CacheCoding<CacheType::kFp8>::Decode<HalfPair>(codes, scale).bits();
      }
    }
  }
};

__device__ void MultiplyKeys(const uint32_t (&queries)[kPairs / 2][4], const KeyTile& tile,
                             Exchange& exchange) {
  const int lane = LaneIndex();
#pragma unroll
  for (int j = 0; j < kTileKeys / 8; ++j) {
    float sums[4] = {};
#pragma unroll
    for (int step = 0; step < kPairs / 2; ++step)
      Mma(sums, queries[step], tile.pairs[j][2 * step], tile.pairs[j][2 * step + 1]);
#pragma unroll
    for (int side = 0; side < 2; ++side) {
      exchange.products[threadIdx.x / kLanes][lane / 4 + 8 * side][4 * j + lane % 4] = {sums[2 * side],
                                                                                        sums[2 * side + 1]};
    }
  }
}

// One step of a head's online softmax. Each of the head's threads sums its own keys' probabilities. Only the
// first `keys` of the tile are real.
__device__ void AddScores(OnlineSoftmax<>& softmax, float scale, int keys, Exchange& exchange) {
  const int head = threadIdx.x / kHeadThreads;
  const int pair = threadIdx.x % kHeadThreads;
  float2 scores{};
#pragma unroll
  for (const auto& of_warp : exchange.products) {
    const float2 part = of_warp[head][pair];
    scores = {scores.x + part.x, scores.y + part.y};
  }
  scores = {2 * pair < keys ? scores.x * scale : -INFINITY,
            2 * pair + 1 < keys ? scores.y * scale : -INFINITY};
  const float rescale =
      softmax.RaiseMax(fmaxf(softmax.max_score, LaneMax<kHeadThreads>(fmaxf(scores.x, scores.y))));
  const float2 probabilities{softmax.Probability(scores.x), softmax.Probability(scores.y)};
  softmax.Add(rescale, probabilities.x + probabilities.y);
  exchange.probabilities[head][pair] = PackHalves(probabilities.x, probabilities.y);
  if (pair == 0) exchange.factors[head] = rescale;
}

// outputs[i] has the lane's pair i, of head lane / 4 and then of that + 8.
__device__ void ScaleOutputs(const Exchange& exchange, float (&outputs)[kPairs][4]) {
  const float factors[2] = {exchange.factors[LaneIndex() / 4], exchange.factors[LaneIndex() / 4 + 8]};
#pragma unroll
  for (int i = 0; i < 4 * kPairs; ++i) outputs[i / 4][i % 4] *= factors[i % 4 / 2];
}

__device__ void AddValues(const KeyTile& tile, const Exchange& exchange, float (&outputs)[kPairs][4]) {
  const int lane = LaneIndex();
#pragma unroll
  for (int step = 0; step < kTileKeys / 16; ++step) {
    uint32_t probabilities[4];
#pragma unroll
    for (int i = 0; i < 4; ++i)
      probabilities[i] = exchange.probabilities[lane / 4 + i % 2 * 8][8 * step + i / 2 * 4 + lane % 4];
#pragma unroll
    for (int i = 0; i < kPairs; ++i)
      Mma(outputs[i], probabilities, Transposed(tile.pairs[2 * step][i]),
          Transposed(tile.pairs[2 * step + 1][i]));
  }
}

// Four dimensions of a head's output, with the row's RoPE undone.
__device__ inline uint2 PackOutputs(float4 values, const float2* cos_sin) {
  const float2 low = Rotated({values.x, values.y}, {cos_sin[0].x, -cos_sin[0].y});
  const float2 high = Rotated({values.z, values.w}, {cos_sin[1].x, -cos_sin[1].y});
  return {PackHalves(low.x, low.y), PackHalves(high.x, high.y)};
}

__device__ inline uint2& OutputAt(const CompressedShape& shape, const CompressedAttention& attention, int row,
                                  int head, int dim) {
  const int group_heads = shape.heads / attention.grouped.groups;
  return attention.output.At<uint2>(attention.grouped.Row(head / group_heads, row),
                                    head % group_heads * shape.head_dim + dim);
}

__device__ inline int64_t PartialAt(const CompressedShape& shape, int row, int split, int head) {
  return (row * kMaxCompressedSplits + split) * shape.heads + head;
}

// Calls write(head, dim, values) for the lane's real outputs.
template <typename Write>
__device__ void ForEachQuad(const CompressedShape& shape, int first_head, const float (&outputs)[kPairs][4],
                            const Write& write) {
#pragma unroll
  for (int i = 0; i < kPairs; ++i) {
    const int side = i % 2;
    const int head = first_head + LaneIndex() / 4 + 8 * side;
    const int dim = FirstDimension() + i / 2 * 4;
    const float (&low)[4] = outputs[i - side];
    const float (&high)[4] = outputs[i - side + 1];
    if (head < shape.heads && dim < shape.head_dim)
      write(head, dim, float4{low[2 * side], low[2 * side + 1], high[2 * side], high[2 * side + 1]});
  }
}

template <bool kSplit>
__device__ void Attend(const CompressedArgs& args, const CompressedAttention& attention, int row,
                       int first_head, int split) {
  __shared__ Exchange exchange;
  const CompressedShape& shape = args.shape;
  const RowKeys keys(args, row);
  const int first = kSplit ? split * keys.split_keys() : 0;
  const int end = kSplit ? min(first + keys.split_keys(), keys.count) : keys.count;
  if (first >= end) return;
  const auto find_keys = [&](int from) {
    const int key = from + threadIdx.x;
    if (key >= RoundUp(end, kTileKeys)) return;
    const uint8_t* address = exchange.keys[threadIdx.x] = keys.Address(args, row, key);
    // A generated row's keys come from memory.
    for (int at = 0; kSplit && at < args.layout.bytes() + 128; at += 128)
      PrefetchToL2(address + min(at, args.layout.bytes() - 1));
  };
  if (keys.selects && end > keys.window) WaitForEarlierKernels();
  find_keys(first);
  WaitForEarlierKernels();
  LetNextKernelStart();

  uint32_t queries[kPairs / 2][4];
  LoadQueries(args, row, first_head, exchange, queries);
  const float scale = kLog2E * rsqrtf(static_cast<float>(shape.head_dim));
  float outputs[kPairs][4] = {};
  OnlineSoftmax<> softmax;
#pragma unroll 1
  for (int at = first; at < end; at += kTileKeys) {
    const int listed = (at - first) % kTaskThreads;
    if (listed == 0 && at > first) {
      find_keys(at);
      __syncthreads();
    }
    const KeyTile tile(args.layout, exchange.keys + listed);
    MultiplyKeys(queries, tile, exchange);
    __syncthreads();
    AddScores(softmax, scale, end - at, exchange);
    __syncthreads();
    ScaleOutputs(exchange, outputs);
    AddValues(tile, exchange, outputs);
  }

  softmax.sum = LaneSum<kHeadThreads>(softmax.sum);
  const int own = threadIdx.x / kHeadThreads;
  const bool leads = threadIdx.x % kHeadThreads == 0 && first_head + own < shape.heads;
  if constexpr (kSplit) {
    if (leads)
      attention.partial_weights[PartialAt(shape, row, split, first_head + own)] = {softmax.max_score,
                                                                                   softmax.sum};
    ForEachQuad(shape, first_head, outputs, [&](int head, int dim, float4 values) {
      *reinterpret_cast<float4*>(attention.partial_outputs +
                                 PartialAt(shape, row, split, head) * args.layout.padded + dim) = values;
    });
  } else {
    const CosSin<kPairs> cos_sin(args, row, FirstDimension(), shape.head_dim);
    __syncthreads();
    if (leads) exchange.factors[own] = 1 / softmax.SumWithSink(__ldg(attention.sinks + first_head + own));
    __syncthreads();
    ScaleOutputs(exchange, outputs);
    ForEachQuad(shape, first_head, outputs, [&](int head, int dim, float4 values) {
      OutputAt(shape, attention, row, head, dim) =
          PackOutputs(values, cos_sin.of + (dim - FirstDimension()) / 2);
    });
  }
}

ISKRA_HD int HeadTiles(const CompressedShape& shape) { return CeilDiv(shape.heads, kHeads); }

template <bool kSplit>
__global__ void __maxnreg__(kSplit ? kTaskRegisters : 128)
    CompressedAttentionKernel(const __grid_constant__ CompressedArgs args,
                              const __grid_constant__ CompressedAttention attention) {
  FetchArguments(args, attention);
  const int head_tiles = HeadTiles(args.shape);
  ForEachTask(args.rows * head_tiles * (kSplit ? kMaxCompressedSplits : 1), [&](int task) {
    Attend<kSplit>(args, attention, task / head_tiles % args.rows, task % head_tiles * kHeads,
                   task / head_tiles / args.rows);
  });
}

constexpr int kMergedHeads = 4 * kTaskThreads / kMaxCompressedDim;

// A thread takes four dimensions of a head.
__global__ void __maxnreg__(kTaskRegisters)
    MergeSplitsKernel(const __grid_constant__ CompressedArgs args,
                      const __grid_constant__ CompressedAttention attention) {
  LetNextKernelStart();
  FetchArguments(args, attention);
  const CompressedShape& shape = args.shape;
  const int dim = 4 * threadIdx.x % kMaxCompressedDim;
  ForEachTask(args.rows * CeilDiv(shape.heads, kMergedHeads), [&](int task) {
    const int row = task % args.rows;
    const int head = task / args.rows * kMergedHeads + 4 * threadIdx.x / kMaxCompressedDim;
    if (head >= shape.heads || dim >= shape.head_dim) return;
    const RowKeys keys(args, row);
    const int splits = CeilDiv(keys.count, keys.split_keys());
    const float sink = __ldg(attention.sinks + head) * kLog2E;
    const CosSin<2> cos_sin(args, row, dim, shape.head_dim);
    uint2& output = OutputAt(shape, attention, row, head, dim);
    WaitForEarlierKernels();

    float2 states[kMaxCompressedSplits];
    float4 outputs[kMaxCompressedSplits];
#pragma unroll
    for (int i = 0; i < kMaxCompressedSplits; ++i) {
      const int64_t at = PartialAt(shape, row, i, head);
      states[i] = i < splits ? __ldcg(attention.partial_weights + at) : float2{-INFINITY, 0};
      outputs[i] =
          i < splits ? LoadAs<float4>(attention.partial_outputs + at * args.layout.padded + dim) : float4{};
    }
    SplitMerger<float4> merged;
    merged.max_score = sink;
#pragma unroll
    for (const float2 state : states) merged.max_score = fmaxf(merged.max_score, state.x);
    merged.sum = merged.Probability(sink);
#pragma unroll
    for (int i = 0; i < kMaxCompressedSplits; ++i)
      merged.AddSplit(merged.Probability(states[i].x), states[i].y, outputs[i]);
    output = PackOutputs(PlusTimes(float4{}, __fdividef(1, merged.sum), merged.output), cos_sin.of);
  });
}

}  // namespace

void AttendCompressed(const Gpu& gpu, const CompressedArgs& args, const CompressedAttention& attention) {
  const int tasks = args.rows * HeadTiles(args.shape);
  if (attention.partial_outputs == nullptr)
    return Launch(gpu, CompressedAttentionKernel<false>, {tasks, kTaskThreads}, args, attention);
  Launch(gpu, CompressedAttentionKernel<true>, TaskGrid(gpu, args.rows, tasks * kMaxCompressedSplits), args,
         attention);
  Launch(gpu, MergeSplitsKernel,
         TaskGrid(gpu, args.rows, args.rows * CeilDiv(args.shape.heads, kMergedHeads)), args, attention);
}

}  // namespace iskra::cuda
