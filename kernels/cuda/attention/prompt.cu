// Prefill attention, after FlashAttention-2 (arXiv:2307.08691), with a causal or sliding-window mask. A first
// kernel does QK-norm and RoPE, and fills the KV cache. In the second, a warp keeps 16 queries in registers
// and takes the pages in order, with an online softmax. Before its wait it reads only its PromptWork, which
// the host wrote.
//
// A warp's registers cannot hold the outputs of a head of 512. So two teams of warps take the same queries,
// and both work out the scores, but each keeps only every other slice of the outputs.
#include <algorithm>

#include "kernels/cuda/attention/page.cuh"
#include "kernels/cuda/common/mma.cuh"
#include "kernels/cuda/common/ring.cuh"

namespace iskra::cuda {
namespace {

constexpr int kPrepareWarps = 8;
constexpr int kRingOffset = 1024;

template <int kDim>
constexpr int kTeams = kSlices<kDim> > 1 ? 2 : 1;
template <int kDim>
constexpr int kTeamWarps = PromptTileQueries(kDim) / kTileRows;
template <int kDim>
constexpr int kThreads = kTeams<kDim> * kTeamWarps<kDim> * kLanes;

// Whether the queries wait in shared memory, and are loaded anew for each slice of keys. Wide ones do not fit
// the registers, and ptxas 13.0 can hand the registers of a wgmma's loop-invariant input to other values.
ISKRA_HD constexpr bool ParksQueries(int dim, bool group_mma) { return group_mma || SliceDim(dim) < dim; }

// The shared memory beside the ring's stages.
constexpr int OtherBytes(int dim, bool group_mma) {
  return kRingOffset + (ParksQueries(dim, group_mma) ? PromptTileQueries(dim) * dim * 2 : 0);
}

template <int kDim, bool kNarrow>
__global__ void __launch_bounds__(kPrepareWarps* kLanes)
    PrepareKernel(AttentionArgs args, PromptAttention prompt) {
  LetNextKernelStart();
  if (IsSpareBlock(args.output.rows)) return;
  WaitForEarlierKernels();
  const AttentionShape& shape = args.shape;
  const int row = blockIdx.x;
  const int place = prompt.places[row];
  for (int kv_head = WarpIndex(); kv_head < shape.kv_heads && shape.writes_cache();
       kv_head += kPrepareWarps) {
    auto key = HeadMaker<kDim>(args, HeadKind::kKey, row, kv_head).Fetch().Finish();
    auto value = HeadMaker<kDim>(args, HeadKind::kValue, row, kv_head).Fetch().Finish();
    CachedPage<kDim, kNarrow>(args, place / kPageKeys, kv_head, false).Store(key, place % kPageKeys);
    CachedPage<kDim, kNarrow>(args, place / kPageKeys, kv_head, true).Store(value, place % kPageKeys);
  }
  if (prompt.queries == nullptr) return;
  for (int head = WarpIndex(); head < shape.heads; head += kPrepareWarps) {
    const auto query = HeadMaker<kDim>(args, HeadKind::kQuery, row, head).Fetch().Finish();
    uint32_t* out = prompt.queries + (static_cast<int64_t>(row) * shape.heads + head) * (kDim / 2);
#pragma unroll
    for (int i = 0; i < Head<kDim>::kLanePairs; ++i) out[LaneIndex() + i * kLanes] = query.pairs[i];
  }
}

// One step of the online softmax of a lane's two queries: replaces a page's scores with probabilities, and
// rescales what the earlier pages gave. The lane sums its own keys' probabilities.
template <int kOwnSlices, int kN8Tiles>
__device__ void AddScores(OnlineSoftmax<true> (&softmaxes)[2], float (&scores)[kPageKeys / 8][4], float scale,
                          float (&outputs)[kOwnSlices][1][kN8Tiles][4]) {
#pragma unroll
  for (int side = 0; side < 2; ++side) {
    OnlineSoftmax<true>& softmax = softmaxes[side];
    float lane_max = softmax.max_score;
#pragma unroll
    for (const auto& tile : scores) lane_max = fmaxf(lane_max, fmaxf(tile[2 * side], tile[2 * side + 1]));
    const float rescale = softmax.RaiseMax(LaneMax<4>(lane_max), scale);
    const float base = softmax.Base();
    softmax.sum *= rescale;
#pragma unroll
    for (int i = 0; i < 2 * kN8Tiles * kOwnSlices; ++i)
      outputs[i / 2 / kN8Tiles][0][i / 2 % kN8Tiles][2 * side + i % 2] *= rescale;
#pragma unroll
    for (int i = 0; i < kPageKeys / 4; ++i) {
      float& score = scores[i / 2][2 * side + i % 2];
      score = Exp2(fmaf(score, scale, -base * scale));  // One instruction less than Probability.
      softmax.sum += score;
    }
  }
}

// The causal mask and the sliding window, for a lane's two queries.
__device__ inline void MaskScores(const AttentionShape& shape, int page, int lane, const int (&positions)[2],
                                  float (&scores)[kPageKeys / 8][4]) {
#pragma unroll
  for (int i = 0; i < kPageKeys / 2; ++i) {
    const int key = page * kPageKeys + i / 4 * 8 + 2 * (lane % 4) + i % 2;
    const int position = positions[i / 2 % 2];
    if (key > position || key < shape.FirstVisible(position)) scores[i / 4][i % 4] = -INFINITY;
  }
}

template <int kDim, bool kNarrow, typename Cores>
__global__ void __launch_bounds__(kThreads<kDim>, 1)
    PromptKernel(const __grid_constant__ AttentionArgs args, const __grid_constant__ PromptAttention prompt,
                 int stages) {
  if (!Cores::kCompiled) return;
  using Page = CachedPage<kDim, kNarrow>;
  extern __shared__ __align__(1024) uint8_t shared[];
  LetNextKernelStart();
  const AttentionShape& shape = args.shape;
  const int lane = LaneIndex();
  constexpr int kSliceDim = SliceDim(kDim);
  constexpr int kOwnSlices = kSlices<kDim> / kTeams<kDim>;
  constexpr int kPageStages = 2 * kSlices<kDim>;
  const int warp = WarpIndex();
  const int team = kTeams<kDim> > 1 ? warp / kTeamWarps<kDim> : 0;
  const int first_query = (warp - team * kTeamWarps<kDim>)*kTileRows;
  const int kv_head = blockIdx.x % shape.kv_heads;
  const PromptWork work = prompt.work[blockIdx.x / shape.kv_heads];
  const QueryTile& tile = work.tile;
  const int first_position = tile.Position(0);
  const int last_position = tile.Position(tile.queries - 1);
  const int first_page = shape.FirstVisible(first_position) / kPageKeys;
  const int end_page = last_position / kPageKeys + 1;
  Ring ring(*reinterpret_cast<Ring::Barriers*>(shared), stages, kThreads<kDim> / kLanes);
  const auto stage_of = [&](const Ring& at) {
    return SharedAddress(shared) + kRingOffset + at.stage() * kStageBytes<kDim>;
  };
  WaitForEarlierKernels();

  // Warp 0 also fills the ring, with each page's keys and then its values.
  Ring filling = ring;
  int copied = kPageStages * first_page;
  int next_page = prompt.pages[work.page_table + first_page];
  const auto copy_next = [&] {
    if (warp != 0 || copied == kPageStages * end_page) return;
    filling.WaitEmpty();
    Page(args, next_page, kv_head, copied % kPageStages >= kSlices<kDim>)
        .Fetch(filling, stage_of(filling), copied % kSlices<kDim>, Reuse::kLikely);
    filling.Advance();
    if (++copied < kPageStages * end_page) next_page = prompt.pages[work.page_table + copied / kPageStages];
  };
  for (int i = 0; i < (stages + 1) / 2; ++i) copy_next();

  // Queries past the tile's end repeat its last, and are not written.
  constexpr bool kParked = ParksQueries(kDim, std::is_same_v<Cores, GroupMma>);
  constexpr int kSteps = kSliceDim / 16;
  constexpr int kTeamThreads = kTeamWarps<kDim> * kLanes;
  auto* parked = reinterpret_cast<uint4*>(shared + kRingOffset + stages * kStageBytes<kDim>) + threadIdx.x -
                 team * kTeamThreads;
  int positions[2];
  uint32_t queries[kSteps][1][4];
#pragma unroll
  for (int own = 0, slice = team; own < kOwnSlices; ++own, slice += kTeams<kDim>) {
#pragma unroll
    for (int side = 0; side < 2; ++side) {
      const int query = min(first_query + PairRow(lane, side), tile.queries - 1);
      positions[side] = tile.Position(query);
      const int64_t head = static_cast<int64_t>(tile.Row(query)) * shape.heads + tile.Head(query, kv_head);
      const uint32_t* pairs = prompt.queries + (head * kDim + slice * kSliceDim) / 2 + lane % 4;
#pragma unroll
      for (int i = 0; i < 2 * kSteps; ++i) queries[i / 2][0][i % 2 * 2 + side] = __ldcg(pairs + 4 * i);
    }
#pragma unroll
    for (int step = 0; step < kSteps && kParked; ++step) {
      const auto& [a, b, c, d] = queries[step][0];
      parked[(slice * kSteps + step) * kTeamThreads] = {a, b, c, d};
    }
  }
  if (kTeams<kDim> > 1) __syncthreads();

  // A Spark has room for only two stages of a wide head, so the next copy cannot wait for the products.
  constexpr bool kCopiesEarly = kTeams<kDim> > 1;
  const auto open_slice = [&](bool values) {
    if (kCopiesEarly) copy_next();
    ring.WaitFull();
    Page::template Expand<kThreads<kDim> / kLanes>(Page::Type(args, values),
                                                   shared + kRingOffset + ring.stage() * kStageBytes<kDim>);
  };
  const auto close_slice = [&](auto& sums) {
    if (!kCopiesEarly) copy_next();
    ring.Release(ring.stage(), Cores::Finish(sums));
    ring.Advance();
  };
  const auto pass_slice = [&] {
    open_slice(true);
    ring.Release(ring.stage(), 0);
    ring.Advance();
  };

  const float scale = ScoreScale(shape);
  OnlineSoftmax<true> softmaxes[2];
  float outputs[kOwnSlices][1][kSliceDim / 8][4] = {};
  for (int page = first_page; page < end_page; ++page) {
    float scores[1][kPageKeys / 8][4] = {};
#pragma unroll
    for (int slice = 0; slice < kSlices<kDim>; ++slice) {
      open_slice(false);
#pragma unroll
      for (int step = 0; step < kSteps && kParked; ++step) {
        const uint4 loaded = parked[(slice * kSteps + step) * kTeamThreads];
        memcpy(queries[step], &loaded, sizeof(loaded));
      }
      Cores::Begin(scores, queries);
#pragma unroll
      for (int step = 0; step < kSteps; ++step) {
        Cores::template Multiply<false>(scores, queries[step], stage_of(ring) + step / 4 * kSquareTileBytes,
                                        step % 4);
      }
      Cores::End();
      close_slice(scores);
    }

    if ((page + 1) * kPageKeys > first_position || page * kPageKeys < shape.FirstVisible(last_position))
      MaskScores(shape, page, lane, positions, scores[0]);
    AddScores(softmaxes, scores[0], scale, outputs);
    uint32_t probabilities[kPageKeys / 16][1][4];
#pragma unroll
    for (int i = 0; i < kPageKeys / 4; ++i)
      probabilities[i / 4][0][i % 4] =
          PackHalves(scores[0][i / 2][i % 2 * 2], scores[0][i / 2][i % 2 * 2 + 1]);

#pragma unroll
    for (auto& sums : outputs) {
      if (team == 1) pass_slice();
      open_slice(true);
      Cores::Begin(sums, probabilities);
#pragma unroll
      for (int step = 0; step < kPageKeys / 16; ++step)
        Cores::template Multiply<true>(sums, probabilities[step], stage_of(ring), step);
      Cores::End();
      close_slice(sums);
      if (kTeams<kDim> > 1 && team == 0) pass_slice();
    }
  }

#pragma unroll
  for (int side = 0; side < 2; ++side) {
    const float total = LaneSum<4>(softmaxes[side].sum);
    const int query = first_query + PairRow(lane, side);
    if (query >= tile.queries) continue;
    const AttendedWriter writer(args, tile.Row(query), tile.Head(query, kv_head));
    const float factor = writer.Factor({softmaxes[side].max_score * scale, total});
#pragma unroll
    for (int i = 0; i < kOwnSlices * kSliceDim / 8; ++i) {
      const int own = i / (kSliceDim / 8);
      const int j = i % (kSliceDim / 8);
      const int dimension = (own * kTeams<kDim> + team) * kSliceDim + 8 * j + 2 * (lane % 4);
      const float* sums = outputs[own][0][j] + 2 * side;
      writer.Write(dimension, {sums[0], sums[1]}, writer.Gates(dimension), factor);
    }
  }
}

}  // namespace

void CacheKeys(const Gpu& gpu, const AttentionArgs& args, const int32_t* places) {
  VisitPageShape(args.shape, [&](auto dim, auto narrow) {
    Launch(gpu, PrepareKernel<dim, narrow>,
           EvenGrid(gpu, args.output.rows, {args.output.rows, kPrepareWarps * kLanes}), args,
           PromptAttention{.places = places});
  });
}

void AttendPrompt(const Gpu& gpu, const AttentionArgs& args, const PromptAttention& prompt) {
  VisitPageShape(args.shape, [&](auto dim, auto narrow) {
    Launch(gpu, PrepareKernel<dim, narrow>, {args.output.rows, kPrepareWarps * kLanes}, args, prompt);
    static_assert(OtherBytes(dim, false) + 2 * kStageBytes<dim> <= kPortableSharedPerBlock);
    const int other_bytes = OtherBytes(dim, gpu.group_mma);
    const int stages = std::min(10, (gpu.SharedFor(1) - other_bytes) / kStageBytes<dim>);
    const Grid grid{prompt.work_count * args.shape.kv_heads, kThreads<dim>,
                    other_bytes + stages * kStageBytes<dim>};
    Launch(gpu, gpu.group_mma ? PromptKernel<dim, narrow, GroupMma> : PromptKernel<dim, narrow, WarpMma>,
           grid, args, prompt, stages);
  });
}

}  // namespace iskra::cuda
