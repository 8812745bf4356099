// A block's split of decode attention, and the merging of the splits.
#pragma once

#include "kernels/cuda/attention/head.cuh"

namespace iskra::cuda {

inline constexpr int kDecodeWarps = 8;  // The consumers.
inline constexpr int kFreshRows = 16;   // Of the step's own keys and values, that a block can hold.

// One KV head of a DecodeWork. Pages count from the start of the split.
struct DecodeTask {
  DecodeWork work;
  const int32_t* pages;  // Read from memory where needed, to spare registers.
  int kv_head;
  int first_key;
  int end_key;
  int first_page;
  int end_page;
  int first_fresh;
  int fresh_room;  // None in a layer that shares its KV cache, and so makes no keys.

  __device__ DecodeTask(const AttentionShape& shape, const DecodeWork* list, int index)
      : work(list[index / shape.kv_heads]),
        pages(list[index / shape.kv_heads].pages),
        kv_head(index % shape.kv_heads),
        first_key(work.split * kSplitKeys),
        fresh_room(shape.writes_cache() ? kFreshRows : 0) {
    end_key = min(first_key + kSplitKeys, work.LastVisible(work.tile.Position(work.tile.queries - 1)) + 1);
    first_page = max(shape.FirstVisible(work.tile.Position(0)) - first_key, 0) / kPageKeys;
    end_page = CeilDiv(end_key - first_key, kPageKeys);
    first_fresh = max(work.tile.position, first_key + first_page * kPageKeys);
  }

  // With more fresh rows than the buffer holds, the pages are fetched only once they have them.
  __device__ bool overflows() const { return end_key - first_fresh > fresh_room; }

  __device__ bool Has(int page) const { return page >= first_page && page < end_page; }

  __device__ int Partial(int kv_heads, int split, int query) const {
    return work.first_partial * kv_heads +
           (kv_head * work.splits + split - work.first_split) * work.tile.queries + query;
  }

  // Queries past the tile's end stand for its last.
  __device__ AttendedWriter Writer(const AttentionArgs& args, int query) const {
    query = min(query, work.tile.queries - 1);
    return {args, work.tile.Row(query), work.tile.Head(query, kv_head)};
  }
};

// The warps call it once all have written their partial results. `finished_splits` is in shared memory.
__device__ inline bool IsLastOfItsTile(const AttentionArgs& args, const DecodeAttention& decode,
                                       const DecodeTask& task, int& finished_splits) {
  if (threadIdx.x == 0) {
    // atomicInc's wrap-around leaves the counter at zero for the next launch.
    int32_t* counter = decode.counters + task.work.counter * args.shape.kv_heads + task.kv_head;
    asm volatile("atom.acq_rel.gpu.global.inc.u32 %0, [%1], %2;"
                 : "=r"(finished_splits)
                 : "l"(counter), "r"(task.work.splits - 1)
                 : "memory");
  }
  SyncWarps<kDecodeWarps>();
  return finished_splits == task.work.splits - 1;
}

// A warp merges 64 dimensions of one query, taking the splits in order. One that the query cannot see adds
// zero.
template <int kDim>
__device__ void MergeSplits(const AttentionArgs& args, const DecodeAttention& decode, const DecodeTask& task,
                            int warp) {
  constexpr int kBatch = 18;  // Splits whose loads are in flight together.
  const DecodeWork& work = task.work;
  const int lane = LaneIndex();
  const int queries = work.tile.queries;
  for (int piece = warp; piece < queries * (kDim / 64); piece += kDecodeWarps) {
    const int query = piece / (kDim / 64);
    const int dimension = piece % (kDim / 64) * 64 + 2 * lane;
    const int64_t first = task.Partial(args.shape.kv_heads, work.first_split, query);
    const float2* states = decode.partial_weights + first;
    const auto* outputs = reinterpret_cast<const float2*>(decode.partial_outputs + first * kDim + dimension);

    const AttendedWriter writer = task.Writer(args, query);
    const float2 gates = writer.Gates(dimension);
    SplitMerger<float2> merged;
    for (int begin = 0; begin < work.splits; begin += kBatch) {
      const float2 state =
          begin + lane < work.splits ? __ldcg(states + (begin + lane) * queries) : float2{-INFINITY, 0};
      float2 loaded[kBatch];
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        loaded[i] = begin + i < work.splits ? __ldcg(outputs + (begin + i) * queries * (kDim / 2)) : float2{};
      }
      if (begin == 0) {
        float max_score = state.x;
#pragma unroll 4
        for (int i = kLanes + lane; i < work.splits; i += kLanes)
          max_score = fmaxf(max_score, __ldcg(states + i * queries).x);
        merged.max_score = LaneMax(max_score);
      }
      const float lane_weight = merged.Probability(state.x);
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        const float weight = __shfl_sync(kWholeWarp, lane_weight, i);
        merged.AddSplit(weight, __shfl_sync(kWholeWarp, state.y, i), loaded[i]);
      }
    }
    writer.Write(dimension, merged.output, gates, writer.Factor(merged));
  }
}

}  // namespace iskra::cuda
