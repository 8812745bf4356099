// The prefill GEMM on quantized weights, compiled once for each entry of kGemmTiles. With an ExpertWork it is
// the grouped GEMM of an MoE layer. The kernel is persistent and warp-specialized: blocks stay on their SMs
// and take one output tile after another. Four producer warps fill the pipeline, running on into the next
// tile. Each consumer warp dequantizes its own strips, and all read the same input. There is no split-K: an
// output is one chain of products over the columns in order, whatever the tile.
//
// A tile for the matvec makes that kernel's eight chains one after the other, each over every eighth tile of
// columns. On Hopper, wgmma and mma.sync round alike; matmul_test checks it.
//
// Before its wait it reads only the codebook. A later Run does not wait first: the first Run settles all
// that it reads.
#include <algorithm>
#include <type_traits>

#include "kernels/cuda/common/mma.cuh"
#include "kernels/cuda/common/ring.cuh"
#include "kernels/cuda/matmul/epilogue.cuh"
#include "kernels/cuda/matmul/fragment.cuh"
#include "kernels/cuda/matmul/gemm_plan.h"
#include "kernels/cuda/matmul/matvec_plan.h"
#include "kernels/cuda/matmul/split_norm.cuh"

namespace iskra::cuda {
namespace {

constexpr int kWarps = kGemmTiles[ISKRA_VARIANT].warps;
constexpr int kStrips = kGemmTiles[ISKRA_VARIANT].strips;
constexpr int kTokens = kGemmTiles[ISKRA_VARIANT].tokens;
constexpr int kBlocks = kGemmTiles[ISKRA_VARIANT].blocks;
constexpr bool kForMatvec = kGemmTiles[ISKRA_VARIANT].for_matvec;
constexpr int kChains = kForMatvec ? kMatvecWarps : 1;
constexpr int kProducerWarps = 4;
constexpr int kProducerStrips = kWarps * kStrips / kProducerWarps;
constexpr int kThreads = (kWarps + kProducerWarps) * kLanes;
constexpr int kInputBytes = kTokens * kOperandRowBytes;
using Cores = std::conditional_t<kGemmTiles[ISKRA_VARIANT].group_mma, GroupMma, WarpMma>;
static_assert(kGemmRingOffset == kCodebookOffset);
static_assert(!kForMatvec ||
              (kStrips == 1 && sizeof(Ring::Barriers) + kTokens * sizeof(float) <= kGemmRingOffset));
using Sums = float[kStrips][kTokens / 8][4];

// A warp's part of an output tile. Neighbouring tiles have the same weights, which so come from memory once.
struct WarpTile {
  int part = 0;
  int first_strip;
  int expert = 0;
  int first_token;
  int end_token;

  __device__ WarpTile(const MatmulArgs& args, const GemmPlan& plan, int tile, int strip_in_band) {
    if (args.experts.groups != nullptr) {
      const ExpertGroup group = ReadGroup(args.experts, tile / plan.bands);
      first_strip = tile % plan.bands * kWarps * kStrips + strip_in_band;
      expert = group.expert;
      first_token = group.first_row;
      end_token = first_token + group.rows;
      return;
    }
    const int band = tile / plan.token_tiles;
    while (part + 1 < args.weights.part_count && band >= plan.first_band[part + 1]) ++part;
    first_strip = (band - plan.first_band[part]) * kWarps * kStrips + strip_in_band;
    first_token = tile % plan.token_tiles * kTokens;
    end_token = min(first_token + kTokens, args.input.rows);
  }

  // Counted through all experts. Those past the end repeat the last, and are not written.
  __device__ int StackedStrip(const PackedPart& of, int strip) const {
    return expert * of.strips + min(first_strip + strip, of.strips - 1);
  }
};

using Registers = RegisterTrade<kWarps, kBlocks, 56>;

// The tiles of neighbouring parts with one layout. Each run is a launch of its own, as ptxas serializes the
// wgmmas of a kernel that holds several layouts.
struct Run {
  int first_tile;
  int end_tile;
};

// A strip's slot gets its tile and then that tile's header.
template <typename Layout>
constexpr int kSlotBytes = Layout::Bytes().tile + Layout::Bytes().header;

__device__ inline int NextKTile(int k, int k_tiles) {
  return kChains == 1 || k + kChains < k_tiles ? k + kChains : k % kChains + 1;
}

template <typename Layout>
__device__ void ProduceTiles(const MatmulArgs& args, const GemmPlan& plan, Run run, uint32_t stages,
                             int producer, Ring ring) {
  constexpr TileBytes kBytes = Layout::Bytes();
  const int k_tiles = args.weights.k_tiles;
  for (int tile = run.first_tile + blockIdx.x; tile < run.end_tile; tile += gridDim.x) {
    const WarpTile warp_tile(args, plan, tile, producer * kProducerStrips);
    const PackedPart& part = args.weights.parts[warp_tile.part];
    const int input_bytes = (warp_tile.end_token - warp_tile.first_token) * kOperandRowBytes;
    const int input_offset = warp_tile.first_token * kOperandRowBytes;
    const uint8_t* strips[kProducerStrips];
#pragma unroll
    for (int s = 0; s < kProducerStrips; ++s)
      strips[s] = args.weights.Strip(part, warp_tile.StackedStrip(part, s));

#pragma unroll 1
    for (int step = 0, k = 0; step < k_tiles; ++step, k = NextKTile(k, k_tiles)) {
      const uint32_t stage = stages + ring.stage() * plan.stage_bytes;
      const uint32_t slots = stage + kInputBytes + producer * kProducerStrips * kSlotBytes<Layout>;
      ring.WaitEmpty();
      if (producer == step % kProducerWarps)
        ring.Fill(stage, args.input.Tile(k) + input_offset, input_bytes, Reuse::kLikely);
#pragma unroll
      for (int first = 0; first < kSlotBytes<Layout>; first += 16 * kLanes) {
        const int i = first + 16 * LaneIndex();
        if (i >= kSlotBytes<Layout>) break;
        const unsigned from =
            i + (i < kBytes.tile ? kBytes.TileOffset(k) : kBytes.HeaderOffset(k) - kBytes.tile);
#pragma unroll
        for (int s = 0; s < kProducerStrips; ++s)
          Copy16Async(slots + s * kSlotBytes<Layout> + i, strips[s] + from);
      }
      ring.PublishHelp();
      ring.Advance();
    }
  }
  asm volatile("cp.async.wait_all;" ::: "memory");
}

// The mainloop.
template <typename Layout>
__device__ void MultiplyChain(const GemmPlan& plan, int k_tiles, const uint8_t* stages, int warp, Ring& ring,
                              Sums& sums) {
  constexpr int kTileBytes = Layout::Bytes().tile;
  constexpr bool kAsynchronous = std::is_same_v<Cores, GroupMma>;
  int in_use = -1;  // The stage that unfinished products still read.
#pragma unroll 1
  for (int k = 0; k < k_tiles; ++k) {
    const uint8_t* stage = stages + ring.stage() * plan.stage_bytes;
    ring.WaitFull();
    typename Layout::Lane held[kStrips];
#pragma unroll
    for (int s = 0; s < kStrips; ++s) {
      const uint8_t* slot = stage + kInputBytes + (warp * kStrips + s) * kSlotBytes<Layout>;
      held[s] = Layout::Load(slot + kTileBytes, slot, LaneIndex());
    }

    // The next fragment is dequantized while the tensor cores work on the two before it. A branch among the
    // four steps would make ptxas wait for every wgmma.
    uint32_t a[4][kStrips][4];
#pragma unroll
    for (int step = 0; step < 4; ++step) {
      Cores::Wait<2>();
#pragma unroll
      for (int s = 0; s < kStrips; ++s) DequantizeFragment<Layout>(held[s], step, a[step][s]);
      if constexpr (kAsynchronous && std::is_same_v<Layout, F16Layout>) {
        // These fragments would be the loaded registers themselves, which the next load overwrites while
        // wgmma reads them. An operation that the compiler cannot drop gives them registers of their own.
#pragma unroll
        for (int i = 0; i < 4 * kStrips; ++i) a[step][i / 4][i % 4] ^= plan.stages >> 16;
      }
      if (!kAsynchronous && step == 0 && k > 0) ring.Release(in_use, Cores::Finish(sums));
      Cores::Begin(a[step]);
      Cores::Multiply<false>(sums, a[step], SharedAddress(stage), step);
      Cores::End();
    }
    if (kAsynchronous && k > 0) ring.Release(in_use, 0);
    in_use = ring.stage();
    ring.Advance();
  }
  ring.Release(in_use, Cores::Finish(sums));
}

template <typename Layout>
__device__ void MultiplyTile(const GemmPlan& plan, int k_tiles, const uint8_t* stages, int warp, Ring& ring,
                             Sums& sums) {
  if constexpr (kChains == 1) {
    MultiplyChain<Layout>(plan, k_tiles, stages, warp, ring, sums);
  } else {
#pragma unroll 1
    for (int chain = 0; chain < min(kChains, k_tiles); ++chain) {
      Sums more = {};
      MultiplyChain<Layout>(plan, CeilDiv(k_tiles - chain, kChains), stages, warp, ring, more);
#pragma unroll
      for (int i = 0; i < kTokens / 2; ++i) sums[0][i / 4][i % 4] += more[0][i / 4][i % 4];
    }
  }
}

// The consumer warps work out the factors of a tile's tokens.
__device__ void ComputeFactors(const MatmulArgs& args, const WarpTile& warp_tile, bool records, int warp,
                               float* factors) {
  SyncWarps<kWarps>();
  for (int token = warp_tile.first_token + warp * kFactorTokens; token < warp_tile.end_token;
       token += kWarps * kFactorTokens)
    WriteTokenFactors(args, token, records, factors - warp_tile.first_token);
  SyncWarps<kWarps>();
}

template <Epilogue kKind>
__device__ void WriteTile(const MatmulArgs& args, const PackedPart& part, const WarpTile& warp_tile,
                          const float* factors, const Sums& sums) {
  const float common_factor = 1 / args.input_scale;
  const int row = LaneIndex() / 4;
#pragma unroll
  for (int i = 0; i < 2 * kStrips; ++i) {
    const int strip = warp_tile.first_strip + i / 2;
    const int own = 2 * (LaneIndex() % 4) + i % 2;  // And every eighth token after it.
    RowAffine affine;
    affine.Fetch(part, warp_tile.StackedStrip(part, i / 2), row);
    float2 products[kTokens / 8];
#pragma unroll
    for (int j = 0; j < kTokens / 8; ++j) {
      const float factor = kForMatvec ? factors[own + 8 * j] : common_factor;
      products[j] = {affine.Apply(0, sums[i / 2][j][i % 2], factor),
                     affine.Apply(1, sums[i / 2][j][i % 2 + 2], factor)};
    }
    if constexpr (kForMatvec && kKind == Epilogue::kAccumulate) {
      const int end_token = strip < part.strips ? warp_tile.end_token : 0;
      ResidualUpdate<kTokens / 8> update{};
      if (end_token > 0) update.Fetch(args, warp_tile.first_token + own, end_token, strip * kTileRows + row);
      update.template Apply<4>(args, warp_tile.first_token + own, end_token, strip * kTileRows + row,
                               products);
    } else {
      const ProductWriter<kKind> writer(args, part, warp_tile.first_token + own, warp_tile.end_token, strip,
                                        row);
#pragma unroll
      for (int j = 0; j < kTokens / 8; ++j) writer.Write(j, products[j].x, products[j].y);
    }
  }
}

// The tile's number keeps the kernels' names apart.
template <int kTile, typename Layout>
__global__ void __launch_bounds__(kThreads, kBlocks)
    GemmKernel(const __grid_constant__ MatmulArgs args, const __grid_constant__ GemmPlan plan, Run run) {
  if (!Cores::kCompiled) return;
  extern __shared__ __align__(1024) uint8_t shared[];
  const uint8_t* stages = shared + kGemmRingOffset + Layout::Bytes().codebook;
  const int warp = WarpIndex();
  Ring ring(*reinterpret_cast<Ring::Barriers*>(shared), plan.stages, kWarps, kProducerWarps * kLanes);
  if (HasCodebook<Layout> && warp < kWarps) FetchCodebook<Layout, kWarps>();
  // A later run starts only once the first has waited, and then works beside it.
  if (run.first_tile == 0) WaitForEarlierKernels();
  LetNextKernelStart();
  if (args.experts.groups != nullptr) run.end_tile = __ldcg(args.experts.count) * plan.bands;
  if (warp >= kWarps) {
    Registers::Give();
    ProduceTiles<Layout>(args, plan, run, SharedAddress(stages), warp - kWarps, ring);
    WaitForEarlierKernels();
  } else {
    Registers::Take();
    auto* factors = reinterpret_cast<float*>(shared + sizeof(Ring::Barriers));
    for (int tile = run.first_tile + blockIdx.x; tile < run.end_tile; tile += gridDim.x) {
      const WarpTile warp_tile(args, plan, tile, warp * kStrips);
      const PackedPart& part = args.weights.parts[warp_tile.part];
      if (kForMatvec && (tile < run.first_tile + gridDim.x || plan.token_tiles > 1))
        ComputeFactors(args, warp_tile, tile < plan.token_tiles, warp, factors);
      Sums sums = {};
      MultiplyTile<Layout>(plan, args.weights.k_tiles, stages, warp, ring, sums);
      VisitEpilogue(args.epilogue, [&](auto kind) { WriteTile<kind>(args, part, warp_tile, factors, sums); });
    }
  }
}

}  // namespace

template <>
void LaunchGemm<ISKRA_VARIANT>(const Gpu& gpu, const MatmulArgs& args, const GemmPlan& plan) {
  const PackedLinear& weights = args.weights;
  Run run{};
  for (int p = 0; p < weights.part_count; ++p) {
    const bool last = p + 1 == weights.part_count;
    if (!last && weights.parts[p + 1].layout == weights.parts[p].layout) continue;
    run = {run.end_tile, last ? plan.tiles : plan.first_band[p + 1] * plan.token_tiles};
    const int blocks = gpu.sms * kBlocks;
    const Grid grid{args.experts.groups != nullptr ? blocks : std::min(run.end_tile - run.first_tile, blocks),
                    kThreads,
                    kGemmRingOffset + weights.parts[p].bytes.codebook + plan.stages * plan.stage_bytes};
    Layouts::Visit(weights.parts[p].layout, [&]<typename Layout>(Layout) {
      if constexpr (!kForMatvec || !ScalesSums<Layout>)
        Launch(gpu, GemmKernel<ISKRA_VARIANT, Layout>, grid, args, plan, run);
    });
  }
}

}  // namespace iskra::cuda
