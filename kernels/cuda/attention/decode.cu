// Decode attention (flash-decoding), fused with QK-norm, RoPE and the writes to the KV cache.
//
// The last warp is the producer: it copies pages into a pipeline, starting while the previous kernel still
// runs. So the pages lack the step's own, fresh, keys and values, whose rows are read from a small buffer
// instead. The eight consumer warps divide a split's keys for the scores, and then the head's dimensions for
// the output.
//
// Before its wait it reads the work list, which the host wrote, the norms' weights, the sinks, and the KV
// cache's rows from earlier steps. Where one CUDA graph runs several of a drafter's steps, JoinRows settles
// those rows. A task that needs fresh rows from the pages fetches nothing until the wait is over.
#include <algorithm>

#include "kernels/cuda/attention/decode_task.cuh"
#include "kernels/cuda/attention/page.cuh"
#include "kernels/cuda/common/memory_ticket.cuh"
#include "kernels/cuda/common/mma.cuh"
#include "kernels/cuda/common/ring.cuh"

namespace iskra::cuda {
namespace {

constexpr int kWarps = kDecodeWarps;
constexpr int kThreads = (kWarps + 1) * kLanes;
constexpr int kInFlightBytes = 32 << 10;  // More only lengthens the queues in which other loads wait.

template <int kDim>
struct alignas(128) Shared {
  // All four are Operands. A fresh row is its position modulo kFreshRows.
  union {
    struct {
      uint8_t queries[kDecodeTileQueries * kDim * 2];
      uint8_t fresh_keys[kFreshRows * kDim * 2];
    };
    uint8_t probabilities[kDecodeTileQueries * kSplitKeys * 2];
  };
  uint8_t fresh_values[kFreshRows * kDim * 2];
  float max_scores[kDecodeTileQueries][kWarps];
  float totals[kDecodeTileQueries][kWarps];
  Ring::Barriers barriers;
  int finished_splits;
  volatile int input_exists;
};

template <int kDim, bool kNarrow>
struct Block {
  using Page = CachedPage<kDim, kNarrow>;
  static constexpr int kSliceDim = SliceDim(kDim);
  const AttentionArgs& args;
  const DecodeAttention& decode;
  Shared<kDim>& shared;
  Ring ring;
  int warp;

  __device__ uint8_t* Stage() const {
    return reinterpret_cast<uint8_t*>(&shared + 1) + ring.stage() * kStageBytes<kDim>;
  }

  // `oldest` is the first slice that may still be on its way, and `may_start` how many can follow it at once.
  __device__ void Produce(const DecodeTask& task, const MemoryTicket& ticket, Ring& oldest, int& may_start) {
    const int own_page = __ldg(task.pages + LaneIndex() % kSplitPages);
    ticket.Wait(shared.input_exists);
    if (task.overflows()) asm volatile("bar.sync 2, %0;" ::"n"(kThreads) : "memory");
#pragma unroll 1
    for (int i = 0; i < 2 * kSplitPages; ++i) {
      if (!task.Has(i % kSplitPages)) continue;
      const Page page(args, __shfl_sync(kWholeWarp, own_page, i % kSplitPages), task.kv_head,
                      i >= kSplitPages);
#pragma unroll 1
      for (int slice = 0; slice < kSlices<kDim>; ++slice) {
        if (--may_start < 0) {
          oldest.WaitFull();
          oldest.Advance();
        }
        ring.WaitEmpty();
        page.Fetch(ring, SharedAddress(Stage()), slice, Reuse::kNone);
        ring.Advance();
      }
    }
  }

  // In each round a warp may make a query, and a fresh key or value. Every task that needs one of those makes
  // it and caches it, so none waits for another.
  __device__ void MakeHeads(const DecodeTask& task) const {
    const QueryTile& tile = task.work.tile;
    const bool values = warp % 2 == 0;
    int position = args.shape.writes_cache() ? task.first_fresh + (kWarps - 1 - warp) / 2 : task.end_key;
    int query = warp;
#pragma unroll 1
    do {
      const int some_query = min(query, tile.queries - 1);
      const int some_position = min(position, task.end_key - 1);
      HeadMaker<kDim> own_query(args, HeadKind::kQuery, tile.Row(some_query),
                                tile.Head(some_query, task.kv_head));
      HeadMaker<kDim> fresh(args, values ? HeadKind::kValue : HeadKind::kKey,
                            tile.first_row + some_position - tile.position, task.kv_head);
      const Page page(args, __ldg(task.pages + (some_position - task.first_key) / kPageKeys), task.kv_head,
                      values);
      WaitForEarlierKernels();
      shared.input_exists = 1;
      if (query < tile.queries) own_query.Fetch();
      if (position < task.end_key) fresh.Fetch();
      if (query < tile.queries) own_query.Finish().Store({shared.queries, kDecodeTileQueries}, query);
      if (position < task.end_key) {
        Head<kDim> head = fresh.Finish();
        page.Store(head, position & (kPageKeys - 1));
        head.Store({values ? shared.fresh_values : shared.fresh_keys, kFreshRows},
                   position & (kFreshRows - 1));
      }
      query += kWarps, position += kWarps / 2;
    } while (query < tile.queries || position < task.end_key);
    if (!task.overflows()) return;
    FenceGlobalStoresBeforeCopies();
    asm volatile("bar.arrive 2, %0;" ::"n"(kThreads) : "memory");
  }

  // Where a key or value has a slice's first 64 dimensions, before swizzling, and how far on the next 64 are.
  struct Row {
    uint32_t address;
    int tile_bytes;
  };

  // `key` counts from the start of the split, and lies in the open slice unless it is fresh.
  __device__ Row FindRow(const DecodeTask& task, const uint8_t* fresh, int slice, unsigned key) const {
    fresh += slice * kFreshRows * kSliceDim * 2;
    const unsigned fresh_rows = task.overflows() ? 0 : max(task.end_key - task.first_fresh, 0);
    if (task.first_key + key - task.first_fresh < fresh_rows)
      return {SharedAddress(fresh) + key % kFreshRows * kOperandRowBytes, kFreshRows * kOperandRowBytes};
    return {SharedAddress(Stage()) + key % kPageKeys * kOperandRowBytes, kSquareTileBytes};
  }

  static __device__ uint32_t ChunkAddress(Row row, int chunk) {
    return row.address + chunk / 8 * row.tile_bytes + ((chunk ^ LaneIndex()) & 7) * 16;
  }

  __device__ void OpenSlice(bool values) const {
    ring.WaitFull();
    Page::template Expand<kWarps>(Page::Type(args, values), Stage());
  }

  __device__ void CloseSlice(uint32_t result) {
    ring.Release(ring.stage(), result);
    ring.Advance();
  }

  // Loads the A operand for `step` from an Operand of 16 rows.
  static __device__ void LoadFragment(uint32_t (&a)[4], const uint8_t* operand, int step) {
    const int lane = LaneIndex();
    LoadMatrices(a, SharedAddress(operand) + step / 4 * kDecodeTileQueries * kOperandRowBytes +
                        SwizzledChunk(lane % 16, 2 * step + lane / 16));
  }

  // The lane's keys are this one and the next, in each page.
  __device__ int OwnKey() const { return 8 * warp + 2 * (LaneIndex() % 4); }

  // Bit 8 * side + 2 * page + i says whether the lane's query on that side sees its key i in that page.
  __device__ int SeenKeys(const DecodeTask& task) const {
    int seen = 0;
#pragma unroll
    for (int side = 0; side < 2; ++side) {
      const int position = task.work.tile.Position(PairRow(LaneIndex(), side));
      const int first = args.shape.FirstVisible(position);
      const unsigned span = task.work.LastVisible(position) + 1 - first;
#pragma unroll
      for (int i = 0; i < 2 * kSplitPages; ++i) {
        const unsigned offset = task.first_key + i / 2 * kPageKeys + OwnKey() + i % 2 - first;
        seen |= (offset < span) << (8 * side + i);
      }
    }
    return KeepInRegister(seen);
  }

  // Leaves the split's probabilities in shared memory, and returns the greatest score of each of the lane's
  // two queries.
  __device__ void Score(const DecodeTask& task, int seen, float (&max_score)[2]) {
    const int lane = LaneIndex();
    const float scale = ScoreScale(args.shape);
    constexpr bool kHeld = kDim < 256;  // Whether the registers have room for the queries.
    uint32_t queries[kSliceDim / 16][4];
#pragma unroll
    for (int step = 0; step < kDim / 16 && kHeld; ++step) LoadFragment(queries[step], shared.queries, step);

    float scores[2][2 * kSplitPages] = {};
#pragma unroll
    for (int page = 0; page < kSplitPages; ++page) {
      if (!task.Has(page)) continue;
      float sums[2][4] = {};  // Two chains, as each product waits for the one before.
#pragma unroll 1
      for (int slice = 0; slice < kSlices<kDim>; ++slice) {
        const Row row = FindRow(task, shared.fresh_keys, slice, page * kPageKeys + 8 * warp + lane % 8);
        const uint8_t* slice_queries = shared.queries + slice * kDecodeTileQueries * kSliceDim * 2;
        OpenSlice(false);
#pragma unroll
        for (int step = 0; step < kSliceDim / 16; step += 2) {
          uint32_t b[4];
          LoadMatrices(b, ChunkAddress(row, step / 4 * 8 + (step % 4 * 2 | lane / 8)));
          if (!kHeld) {
            LoadFragment(queries[step], slice_queries, step);
            LoadFragment(queries[step + 1], slice_queries, step + 1);
          }
          Mma(sums[0], queries[step], b[0], b[1]);
          Mma(sums[1], queries[step + 1], b[2], b[3]);
        }
#pragma unroll
        for (int i = 0; i < 4; ++i) scores[i / 2][2 * page + i % 2] = (sums[0][i] + sums[1][i]) * scale;
        CloseSlice(__float_as_uint(scores[0][2 * page]));
      }
    }

    const int sides = task.work.tile.queries > 8 ? 2 : 1;
#pragma unroll
    for (int side = 0; side < 2; ++side) {
      if (side == sides) continue;
      float lane_max = -INFINITY;
#pragma unroll
      for (int i = 0; i < 2 * kSplitPages; ++i) {
        if ((seen >> (8 * side + i) & 1) == 0) scores[side][i] = -INFINITY;
        lane_max = fmaxf(lane_max, scores[side][i]);
      }
      shared.max_scores[PairRow(lane, side)][warp] = LaneMax<4>(lane_max);
    }
    SyncWarps<kWarps>();

#pragma unroll
    for (int side = 0; side < 2; ++side) {
      if (side == sides) continue;
      const int query = PairRow(lane, side);
      max_score[side] = -INFINITY;
#pragma unroll
      for (const float warp_max : shared.max_scores[query])
        max_score[side] = fmaxf(max_score[side], warp_max);
      const OnlineSoftmax<true> softmax{max_score[side]};
      uint32_t* probabilities =
          &Operand{shared.probabilities, kDecodeTileQueries}.template At<uint32_t>(query, OwnKey() & 63);
      float total = 0;
#pragma unroll
      for (int page = 0; page < kSplitPages; ++page) {
        const float first = softmax.Probability(scores[side][2 * page]);
        const float second = softmax.Probability(scores[side][2 * page + 1]);
        probabilities[page * kDecodeTileQueries * kOperandRowBytes / 4] = PackHalves(first, second);
        total += first + second;
      }
      shared.totals[query][warp] = LaneSum<4>(total);
    }
    SyncWarps<kWarps>();
  }

  // A warp's dimensions, in n8 tiles: of each slice, and of the head.
  static constexpr int kSliceN8Tiles = kSliceDim / 8 / kWarps;
  static constexpr int kN8Tiles = kSlices<kDim> * kSliceN8Tiles;

  __device__ int OwnDimension(int j) const {
    return j / kSliceN8Tiles * kSliceDim + 8 * (warp * kSliceN8Tiles + j % kSliceN8Tiles) +
           2 * (LaneIndex() % 4);
  }

  // Multiplies probabilities and values.
  __device__ void MultiplyValues(const DecodeTask& task, float (&outputs)[kN8Tiles][2][4]) {
#pragma unroll 1
    for (int page = task.first_page; page < task.end_page; ++page) {
      uint32_t probabilities[4][4];
#pragma unroll
      for (int step = 0; step < 4; ++step)
        LoadFragment(probabilities[step], shared.probabilities + page * kDecodeTileQueries * kOperandRowBytes,
                     step);
#pragma unroll
      for (int slice = 0; slice < kSlices<kDim>; ++slice) {
        const int key = page * kPageKeys + LaneIndex();
        const Row rows[] = {FindRow(task, shared.fresh_values, slice, key),
                            FindRow(task, shared.fresh_values, slice, key + kLanes)};
        auto* sums = outputs + slice * kSliceN8Tiles;
        OpenSlice(true);
#pragma unroll
        for (int i = 0; i < 2 * kSliceN8Tiles; ++i) {
          uint32_t b[4];
          LoadMatricesTransposed(
              b, ChunkAddress(rows[i / kSliceN8Tiles], warp * kSliceN8Tiles + i % kSliceN8Tiles));
          Mma(sums[i % kSliceN8Tiles][0], probabilities[i / kSliceN8Tiles * 2], b[0], b[1]);
          Mma(sums[i % kSliceN8Tiles][1], probabilities[i / kSliceN8Tiles * 2 + 1], b[2], b[3]);
        }
        CloseSlice(ResultOf<kSliceN8Tiles, 2>(sums));
      }
    }
  }

  // Writes the result of the lane's query on one side, or this split's part of it.
  __device__ void Write(const DecodeTask& task, int side, const AttendedWriter& writer, float max_score,
                        const float (&outputs)[kN8Tiles][2][4]) const {
    const int query = PairRow(LaneIndex(), side);
    if (query >= task.work.tile.queries) return;
    float total = 0;
#pragma unroll
    for (const float warp_total : shared.totals[query]) total += warp_total;
    const auto sums = [&](int j) {
      return float2{outputs[j][0][2 * side] + outputs[j][1][2 * side],
                    outputs[j][0][2 * side + 1] + outputs[j][1][2 * side + 1]};
    };
    if (task.work.splits == 1) {
      float2 gates[kN8Tiles];
#pragma unroll
      for (int j = 0; j < kN8Tiles; ++j) gates[j] = writer.Gates(OwnDimension(j));
      const float factor = writer.Factor({max_score, total});
#pragma unroll
      for (int j = 0; j < kN8Tiles; ++j) writer.Write(OwnDimension(j), sums(j), gates[j], factor);
      return;
    }
    const int64_t partial = task.Partial(args.shape.kv_heads, task.work.split, query);
    if (OwnDimension(0) == 0) decode.partial_weights[partial] = {max_score, total};
#pragma unroll
    for (int j = 0; j < kN8Tiles; ++j)
      *reinterpret_cast<float2*>(decode.partial_outputs + partial * kDim + OwnDimension(j)) = sums(j);
  }

  __device__ void Consume(const DecodeTask& task) {
    const int seen = SeenKeys(task);
    const AttendedWriter writer = task.Writer(args, PairRow(LaneIndex(), 0));
    MakeHeads(task);
    SyncWarps<kWarps>();
    float max_score[2];
    Score(task, seen, max_score);
    float outputs[kN8Tiles][2][4] = {};
    MultiplyValues(task, outputs);
    Write(task, 0, writer, max_score[0], outputs);
    if (task.work.tile.queries > 8)
      Write(task, 1, task.Writer(args, PairRow(LaneIndex(), 1)), max_score[1], outputs);
    SyncWarps<kWarps>();
    if (task.work.splits > 1 && IsLastOfItsTile(args, decode, task, shared.finished_splits))
      MergeSplits<kDim>(args, decode, task, warp);
  }
};

template <int kDim, bool kNarrow>
__global__ void __launch_bounds__(kThreads, 2)
    DecodeKernel(const __grid_constant__ AttentionArgs args, const __grid_constant__ DecodeAttention decode,
                 int stages, int in_flight, MemoryQueue* memory_queues) {
  extern __shared__ __align__(128) uint8_t memory[];
  LetNextKernelStart();
  auto& shared = *reinterpret_cast<Shared<kDim>*>(memory);
  const int tasks = decode.list->count * args.shape.kv_heads;
  FetchArguments(args, decode);
  if (blockIdx.x >= tasks) return HoldPlace();
  if (threadIdx.x == 0) shared.input_exists = 0;
  Block<kDim, kNarrow> block{args, decode, shared, Ring(shared.barriers, stages, kWarps), WarpIndex()};
  if (block.warp < kWarps) {
    for (int index = blockIdx.x; index < tasks; index += gridDim.x)
      block.Consume(DecodeTask(args.shape, decode.list->work(), index));
    return;
  }
  const MemoryTicket ticket(memory_queues);
  Ring oldest = block.ring;
  for (int index = blockIdx.x; index < tasks; index += gridDim.x)
    block.Produce(DecodeTask(args.shape, decode.list->work(), index), ticket, oldest, in_flight);
  ticket.End();
}

}  // namespace

void AttendGenerated(const Gpu& gpu, const AttentionArgs& args, const DecodeAttention& decode) {
  VisitPageShape(args.shape, [&](auto dim, auto narrow) {
    constexpr int kOwnBytes = sizeof(Shared<dim>);
    static_assert(kOwnBytes + 2 * kStageBytes<dim> <= kPortableSharedPerBlock);
    const int resident = gpu.SharedFor(2) >= kOwnBytes + 2 * kStageBytes<dim> ? 2 : 1;
    const int shared_bytes = gpu.SharedFor(resident);
    const int stages = (shared_bytes - kOwnBytes) / kStageBytes<dim>;
    const int in_flight =
        std::min(stages, std::max(2, kInFlightBytes / SliceBytes(args.shape.cache_types.keys, dim)));

    // A small batch leaves each SM's second place to the next kernel; a large one hides its waits with it.
    const int blocks = gpu.sms * (args.output.rows > 16 ? resident : 1);
    Launch(gpu, DecodeKernel<dim, narrow>, {blocks, kThreads, shared_bytes}, args, decode, stages, in_flight,
           gpu.memory_queues);
  });
}

}  // namespace iskra::cuda
