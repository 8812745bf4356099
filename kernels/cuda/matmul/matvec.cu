// The decode GEMV on quantized weights, compiled once for each entry of kMatvecKinds. A block owns whole
// strips, so no sum leaves it: split-K is only over its warps. A TMA pipeline brings 512 columns to a stage.
// Eight consumer warps multiply one tile of every strip in a stage, and their sums are added in the order of
// the warps.
//
// Before its wait it reads the weights and the codebook, and an ExpertWork that is `settled`: the list, or a
// single token's router logits. The product that used them first settles them (see ExpertPass).
#include <algorithm>

#include "kernels/cuda/matmul/matvec_pass.cuh"
#include "kernels/cuda/matmul/matvec_producer.cuh"
#include "kernels/cuda/matmul/matvec_tile.cuh"

namespace iskra::cuda {
namespace {

constexpr int kWarps = kMatvecWarps;
constexpr int kTokenGroups = kMatvecKinds[ISKRA_VARIANT].token_groups;
constexpr bool kExperts = kMatvecKinds[ISKRA_VARIANT].experts;
constexpr bool kTradesRegisters = kTokenGroups > 2;
constexpr int kThreads = (kWarps + (kTradesRegisters ? 4 : 2)) * kLanes;
static_assert(sizeof(MatvecSignals) <= kMatvecSumsOffset && kMatvecSumsOffset == kCodebookOffset);

template <int kCount>
using Count = std::integral_constant<int, kCount>;
using Block = MatvecBlock;
using Pass = std::conditional_t<kExperts, ExpertPass, DensePass<kTokenGroups>>;
using Registers = RegisterTrade<kWarps, 1, 88>;

// How many strips the registers hold at once. One layout that spills would slow the code that all share.
template <typename Layout>
constexpr int kHeldStrips = kTokenGroups > 1                                  ? kPassStrips
                            : HasCodebook<Layout>                             ? 2
                            : ScalesSums<Layout>&& Layout::Bytes().tile > 512 ? 3
                                                                              : kPassStrips;

template <typename Layout, int kStrips>
__device__ __forceinline__ void MultiplyStrips(Block& block, int tokens, int warp,
                                               float (&sums)[kPassStrips][kTokenGroups][4]) {
  constexpr TileBytes kBytes = Layout::Bytes();
  const int lane = KeepInRegister(LaneIndex());
  const int header_offset = KeepInRegister(block.plan.input_bytes + kBytes.HeaderOffset(warp));
  const int tile_offset = KeepInRegister(block.plan.input_bytes + kBytes.TileOffset(warp));
  int input_offsets[kTokenGroups];  // Rows past the last token repeat it, and their sums are not used.
#pragma unroll
  for (int e = 0; e < kTokenGroups; ++e) {
    input_offsets[e] = KeepInRegister(warp * tokens * kOperandRowBytes +
                                      SwizzledChunk(min(8 * e + lane % 8, tokens - 1), lane / 8));
  }

  const MinusZero<Layout> minus_zero(lane);
  int left = block.args.weights.k_tiles;
  bool full = false;
#pragma unroll 1
  for (; left > warp; left -= kWarps) {
    const uint32_t stage = block.Stage();
    const int index = block.ring.stage();
    if (!full) block.ring.WaitFull();
    block.ring.Advance();
    const auto multiply = [&]<int kFirst, int kCount>(Count<kFirst>, Count<kCount>) {
      typename Layout::Lane held[kCount];
#pragma unroll
      for (int s = 0; s < kCount; ++s) {
        const uint8_t* strip = SharedPointer<uint8_t>(stage + (kFirst + s) * kBytes.Strip(kWarps));
        held[s] = Layout::Load(strip + header_offset, strip + tile_offset, lane);
      }
      // Asked now, so that the answer is there in time.
      if (kFirst + kCount == kStrips) full = block.ring.IsFull();
      MultiplyTiles<Layout>(held, minus_zero, InputFragments<kTokenGroups>{stage, input_offsets},
                            sums + kFirst);
    };
    constexpr int kFirstStrips = kStrips > kHeldStrips<Layout> ? 2 : kStrips;
    multiply(Count<0>{}, Count<kFirstStrips>{});
    if constexpr (kFirstStrips < kStrips) multiply(Count<kFirstStrips>{}, Count<kStrips - kFirstStrips>{});
    block.ring.Release(index, ResultOf<kStrips, 1>(sums));
  }
  if (left <= 0) return;
  block.ring.WaitFull();  // The last stage has no tile for this warp.
  block.ring.Release(block.ring.stage(), 0);
  block.ring.Advance();
}

// Returns the units of the sums' two halves.
template <typename Choice>
__device__ __forceinline__ float2 MultiplyPass(Block& block, const Pass& pass, int warp,
                                               float (&sums)[kPassStrips][kTokenGroups][4]) {
  float2 units{};
  Choice::Visit(block.part_plan.choice, [&]<typename Layout>(Layout) __attribute__((always_inline)) {
    units = {SumUnit<Layout>(0), SumUnit<Layout>(1)};
    TypeList<Count<1>, Count<2>, Count<3>, Count<kPassStrips>>::Visit(
        pass.strips() - 1, [&](auto strips) __attribute__((always_inline)) {
          if constexpr (strips <= MaxPassStrips(Layout::Bytes()))
            MultiplyStrips<Layout, strips>(block, pass.tokens(), warp, sums);
        });
  });
  return units;
}

// The split-K reduction for a group of eight tokens. Warp w gets token w; lane l, rows l % 8 and l % 8 + 8 of
// strip l / 8. `sync` stands between writing and reading.
template <typename Sync>
__device__ __forceinline__ float2 AddWarps(const Block& block,
                                           const float (&sums)[kPassStrips][kTokenGroups][4], int e,
                                           int held_tokens, int warp, const Sync& sync) {
  const int lane = LaneIndex();
#pragma unroll
  for (int i = 0; i < 2 * kPassStrips; ++i) {
    const int token = 2 * (lane % 4) + i / kPassStrips;
    const float* own = sums[i % kPassStrips][e] + i / kPassStrips;
    if (token < held_tokens)
      block.warp_sums()[(warp * held_tokens + token) * kSumStride + i % kPassStrips * 8 + lane / 4] = {
          own[0], own[2]};
  }
  sync();
  if (warp >= held_tokens) return {};
  const float2* theirs = block.warp_sums() + warp * kSumStride + lane;
  float2 total = theirs[0];
#pragma unroll
  for (int w = 1; w < kWarps; ++w) {
    const float2 more = theirs[w * held_tokens * kSumStride];
    total = {total.x + more.x, total.y + more.y};
  }
  return total;
}

// What the end of a pass needs from memory.
struct PassEnd {
  RowAffine affine;
  ResidualUpdate<kTokenGroups> update{};
  float expert_factor = 0;
};

template <typename Choice>
__device__ __forceinline__ void Consume(Block& block, Pass pass, int warp) {
  const MatmulArgs& args = block.args;
  const int lane = LaneIndex();

  for (int passes = 0; !pass.done(); pass.Next(), ++passes) {
    const int strip = pass.first_strip + lane / 8;
    const int output = strip * kTileRows + lane % 8;
    const bool has_strip = lane / 8 < pass.strips();
    const int token = pass.first_token + warp;  // And every eighth after it.
    const int end_token = pass.first_token + pass.tokens();
    const bool accumulates =
        !kExperts && args.epilogue == Epilogue::kAccumulate && has_strip && token < end_token;

    const auto fetch = [&] {
      PassEnd end;
      if (has_strip) end.affine.Fetch(block.part, pass.stacked_strip() + lane / 8, lane % 8);
      if (accumulates) end.update.Fetch(args, token, end_token, output);
      if (kExperts) {
        end.expert_factor = args.experts.row_factors != nullptr
                                ? __ldcg(args.experts.row_factors + min(token, args.input.rows - 1))
                                : __fdividef(1, args.input_scale);
      }
      return end;
    };

    // Only a kernel for one layout has registers in which that can wait through the pass.
    constexpr bool kFetchesFirst = Choice::kSize == 1;
    PassEnd end = kFetchesFirst ? fetch() : PassEnd{};
    if (!kFetchesFirst && has_strip)
      RowAffine::Prefetch(block.part, pass.stacked_strip() + lane / 8, lane % 8);
    if (!kFetchesFirst && accumulates)
      ResidualUpdate<kTokenGroups>::Prefetch(args, min(token + 8 * (lane % 4), end_token - 1),
                                             strip * kTileRows + lane / 4 % 2 * 8);

    float sums[kPassStrips][kTokenGroups][4] = {};
    const float2 units = MultiplyPass<Choice>(block, pass, warp, sums);
    if (!kFetchesFirst) end = fetch();

    float2 products[kTokenGroups];
#pragma unroll
    for (int e = 0; e < kTokenGroups; ++e) {
      if (passes > 0 || e > 0) SyncWarps<kWarps>();
      products[e] = AddWarps(block, sums, e, pass.held_tokens(), warp, [&] {
        (passes == 0 && e == 0 && !kExperts) ? WaitForFactors() : SyncWarps<kWarps>();
      });
    }
    if (token >= end_token) continue;
#pragma unroll
    for (int e = 0; e < kTokenGroups; ++e) {
      const float factor = kExperts ? end.expert_factor : block.factors()[min(token + 8 * e, end_token - 1)];
      products[e] = {end.affine.Apply(0, products[e].x, units.x * factor),
                     end.affine.Apply(1, products[e].y, units.y * factor)};
    }
    VisitEpilogue(args.epilogue, [&](auto kind) {
      if constexpr (kind == Epilogue::kAccumulate) {
        if (!kExperts) end.update.template Apply<1>(args, token, has_strip ? end_token : 0, output, products);
      } else if (has_strip) {
        const ProductWriter<kind> writer(args, block.part, token, end_token, strip, lane % 8);
#pragma unroll
        for (int e = 0; e < kTokenGroups; ++e) writer.Write(e, products[e].x, products[e].y);
      }
    });
  }
}

// The kind's number keeps the kernels' names apart. Choice lists the layouts that the parts may have.
template <int kKind, typename Choice>
__global__ void __launch_bounds__(kThreads, MatvecResidentBlocks(kTokenGroups))
    MatvecKernel(const __grid_constant__ MatmulArgs args, const __grid_constant__ MatvecPlan plan) {
  extern __shared__ __align__(128) uint8_t shared[];
  if (!kExperts) LetNextKernelStart();
  const int warp = WarpIndex();
  const MemoryTicket ticket(plan.memory_queues, warp == kWarps);
  FetchArguments(args, plan);
  int p = 0;
  while (p + 1 < args.weights.part_count && Pass::StripRun(plan) >= plan.parts[p + 1].first_block) ++p;
  auto& signals = *reinterpret_cast<MatvecSignals*>(shared);
  if (threadIdx.x == 0) signals.input_exists = 0;
  Block block{args,
              plan,
              args.weights.parts[p],
              plan.parts[p],
              signals,
              static_cast<uint32_t>(Uniform(SharedAddress(shared) + args.weights.parts[p].bytes.codebook)),
              Ring(signals.barriers, plan.parts[p].stages, kWarps, 1)};
  if (block.part.bytes.codebook > 0 && warp < kWarps)
    Choice::Visit(block.part_plan.choice, []<typename Layout>(Layout) { FetchCodebook<Layout, kWarps>(); });
  const Pass pass(args, plan, p);
  if (pass.done()) {
    if (warp == kWarps) ticket.End();
    return HoldPlace();
  }

  // So that the first stages' inputs start together, each consumer warp copies one.
  const int first_stages = min(kWarps, block.part_plan.stages);
  if (warp >= kWarps) {
    if constexpr (kTradesRegisters) Registers::Give();
    if (warp == kWarps) ProduceWeights(block, pass, ticket);
    if (warp == kWarps + 1) ProduceInputs(block, pass, first_stages);
  } else {
    if constexpr (kTradesRegisters) Registers::Take();
    Block ahead = block;
    const InputCursor own(ahead, pass, warp);
    if (!kExperts && args.epilogue == Epilogue::kAccumulate && threadIdx.x < 2 * pass.strips())
      PrefetchToL2(args.norm.weights + pass.first_strip * kTileRows + 8 * threadIdx.x);

    WaitForEarlierKernels();
    if (warp < first_stages && !own.done()) own.Copy();
    Consume<Choice>(block, pass, warp);
  }
}

// Returns whether every part has one of these layouts.
template <int kKind, typename... Choice>
bool LaunchFor(TypeList<Choice...> /*choice*/, const Gpu& gpu, const MatmulArgs& args, MatvecPlan plan) {
  const int layouts[] = {Layouts::IndexOf<Choice>()...};
  for (int p = 0; p < args.weights.part_count; ++p) {
    plan.parts[p].choice =
        static_cast<int>(std::ranges::find(layouts, args.weights.parts[p].layout) - layouts);
    if (plan.parts[p].choice == sizeof...(Choice)) return false;
  }
  Launch(gpu, MatvecKernel<kKind, TypeList<Choice...>>, {plan.blocks, kThreads, plan.shared_bytes}, args,
         plan);
  return true;
}

// Few tokens wait on every jump through the code. So for them each layout has a kernel of its own, and so has
// the mix in the usual K-quant files. Experts have one part.
template <int kKind>
void LaunchSmallest(const Gpu& gpu, const MatmulArgs& args, const MatvecPlan& plan) {
  bool launched = false;
  if constexpr (kMatvecKinds[kKind].token_groups == 1) {
    Layouts::Visit(args.weights.parts[0].layout, [&]<typename Layout>(Layout) {
      launched = LaunchFor<kKind>(TypeList<Layout>{}, gpu, args, plan);
    });
  }
  if constexpr (kMatvecKinds[kKind].token_groups == 1 && !kMatvecKinds[kKind].experts)
    launched = launched || LaunchFor<kKind>(TypeList<Int4NestedLayout, Int5NestedLayout, Int6NestedLayout>{},
                                            gpu, args, plan);
  if constexpr (!kMatvecKinds[kKind].experts) {
    if (!launched) LaunchFor<kKind>(Layouts{}, gpu, args, plan);
  }
}

}  // namespace

template <>
void LaunchMatvec<ISKRA_VARIANT>(const Gpu& gpu, const MatmulArgs& args, const MatvecPlan& plan) {
  LaunchSmallest<ISKRA_VARIANT>(gpu, args, plan);
}

}  // namespace iskra::cuda
