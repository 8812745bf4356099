// A block takes one value head of one sequence through its tokens, eight to a chunk, with the matrix in
// registers. Each warp prepares one token of a chunk; then all update their columns of the matrix token by
// token, while the next chunk is on its way; then each warp normalizes its token's output.
//
// Before its wait it reads the work list, which the host wrote, weights, and the recurrent and conv states,
// which only earlier steps write.
#include <utility>

#include "kernels/cuda/common/launch.cuh"
#include "kernels/cuda/common/warp.cuh"
#include "kernels/cuda/delta/delta.h"

namespace iskra::cuda {
namespace {

constexpr int kWarps = 8;  // Also the tokens of a chunk.
constexpr int kThreads = kWarps * kLanes;
constexpr int kHistory = kDeltaTaps - 1;
constexpr int kHeldInputs = kHistory + kWarps;
constexpr int kQ = 0, kK = 1, kV = 2;
static_assert(kDeltaDim == 4 * kLanes && kDeltaTaps == 4);

struct alignas(16) Four {
  float at[4];

  __device__ float Dot(const Four& other) const {
    return fmaf(at[3], other.at[3], fmaf(at[2], other.at[2], fmaf(at[1], other.at[1], at[0] * other.at[0])));
  }
};

__device__ inline Four LoadFour(const void* from) {
  const float4 loaded = __ldcg(static_cast<const float4*>(from));
  return {{loaded.x, loaded.y, loaded.z, loaded.w}};
}

// A token's inputs as they are held in a state, and a lane's part of them.
struct Inputs {
  Four channels[3][kLanes];
  Four gates;  // b and a.
};
static_assert(sizeof(Inputs) == kDeltaInputFloats * sizeof(float));

struct LaneInputs {
  Four channels[3] = {};
  float b = 0;
  float a = 0;

  template <typename Load>
  __device__ void Read(const Inputs& from, const Load& load) {
#pragma unroll
    for (int part = 0; part < 3; ++part) channels[part] = load(&from.channels[part][LaneIndex()]);
    const Four gates = load(&from.gates);
    b = gates.at[0];
    a = gates.at[1];
  }

  __device__ void Write(Inputs& to) const {
#pragma unroll
    for (int part = 0; part < 3; ++part) to.channels[part][LaneIndex()] = channels[part];
    if (LaneIndex() == 0) to.gates = {{b, a}};
  }
};

struct HeadState {
  Four matrix[16][kThreads];
  Inputs history[kHistory];

  __device__ Inputs* tentative() { return reinterpret_cast<Inputs*>(this + 1); }
};

struct Shared {
  Inputs inputs[kHeldInputs];
  Four taps[3][4][kLanes];
  Four prepared[kWarps][3][kLanes];  // The output takes the place of v.
  Four z[kWarps][kLanes];
  float2 steps[kWarps];  // The decay, and sigmoid(b).
};

// Tokens count from the first of those accepted from the step before.
class Block {
 public:
  __device__ Block(const DeltaArgs& args, const DeltaWork& work, Shared& shared, int head)
      : args_(args), work_(work), shared_(shared), head_(head), warp_(WarpIndex()) {}

  // Reads only what earlier steps wrote.
  __device__ void Open() {
    const bool fresh = work_.state.from < 0;
    const HeadState& from = State(fresh ? work_.state.to : work_.state.from);
#pragma unroll
    for (int i = 0; i < 16; ++i) matrix_[i] = fresh ? Four{} : LoadFour(&from.matrix[i][threadIdx.x]);
    if (warp_ < kHistory) {
      LaneInputs old;
      if (!fresh) old.Read(from.history[warp_], LoadFour);
      old.Write(Held(warp_ - kHistory));
    } else if (const int part = warp_ - kHistory; part < 3) {
#pragma unroll
      for (int i = 0; i < 4; ++i)
        shared_.taps[part][i][LaneIndex()] =
            HasChannels() ? LoadFour(args_.taps + 4 * (Channel(part) + i)) : Four{};
    }
    rate_ = __ldg(args_.rates + head_);
    time_bias_ = __ldg(args_.time_biases + head_);
    if (HasChannels()) PrefetchToL1(args_.norm + 4 * LaneIndex());
  }

  __device__ void Run() {
    const int tokens = work_.state.kept + work_.rows;
    Fetch(warp_, tokens);
    for (int first = 0; first < tokens; first += kWarps) {
      const int own = first + warp_;
      next_.Write(Held(own));
      shared_.z[warp_][LaneIndex()] = next_z_;
      __syncthreads();
      if (own < tokens) Prepare(own);
      Fetch(own + kWarps, tokens);
      __syncthreads();
#pragma unroll 1
      for (int token = first; token < min(tokens, first + kWarps); ++token) {
        Update(token - first);
        if (token + 1 == FirmEnd()) Save(work_.state.to, token);
        if (work_.state.snapshot >= 0 && token + 1 == work_.state.kept + work_.state.snapshot_rows)
          Save(work_.state.snapshot, token);
      }
      __syncthreads();
      if (own >= work_.state.kept && own < tokens) Finish(own);
    }
  }

 private:
  __device__ HeadState& State(int state) const {
    return *reinterpret_cast<HeadState*>(args_.states + (int64_t{state} * args_.shape.value_heads + head_) *
                                                            args_.head_floats);
  }
  __device__ Inputs& Held(int token) const {
    return shared_.inputs[static_cast<unsigned>(token + kHistory) % kHeldInputs];
  }
  __device__ int FirmEnd() const { return work_.state.kept + work_.rows - work_.state.tentative; }
  __device__ int Row(int token) const { return work_.first_row + token - work_.state.kept; }
  __device__ bool HasChannels() const { return 4 * LaneIndex() < args_.shape.head_dim; }

  // The first of the lane's four, in a projection.
  __device__ int Channel(int part) const {
    const DeltaShape& shape = args_.shape;
    const int first =
        part == kV ? shape.v_at() + head_ * shape.head_dim : part * shape.k_at() + key_head_ * shape.head_dim;
    return first + 4 * LaneIndex();
  }

  __device__ void Fetch(int token, int tokens) {
    const DeltaShape& shape = args_.shape;
    if (token >= tokens) return;
    if (token < work_.state.kept) return next_.Read(State(work_.state.from).tentative()[token], LoadFour);
    const float* projected = args_.projected + static_cast<int64_t>(Row(token)) * args_.stride;
    if (HasChannels()) {
#pragma unroll
      for (int part = 0; part < 3; ++part) next_.channels[part] = LoadFour(projected + Channel(part));
      next_z_ = LoadFour(projected + Channel(kV) + shape.outputs());
    }
    next_.b = __ldcg(projected + shape.b_at() + head_);
    next_.a = __ldcg(projected + shape.a_at() + head_);
  }

  __device__ void Prepare(int token) const {
    const int lane = LaneIndex();
    // The entry that this overwrites was fetched for an earlier token.
    if (token >= FirmEnd()) next_.Write(State(work_.state.to).tentative()[token - FirmEnd()]);
#pragma unroll
    for (int part = 0; part < 3; ++part) {
      Four window[kDeltaTaps];
#pragma unroll
      for (int tap = 0; tap < kHistory; ++tap)
        window[tap] = Held(token - kHistory + tap).channels[part][lane];
      window[kHistory] = next_.channels[part];
      Four values;
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const float sum = shared_.taps[part][i][lane].Dot(
            {{window[0].at[i], window[1].at[i], window[2].at[i], window[3].at[i]}});
        values.at[i] = sum * Sigmoid(sum);
      }
      if (part != kV) {
        const float squares = LaneSum(values.Dot(values)) + 1e-6F;
        const float factor =
            rsqrtf(part == kQ ? squares * static_cast<float>(args_.shape.head_dim) : squares);
#pragma unroll
        for (float& value : values.at) value *= factor;
      }
      shared_.prepared[warp_][part][lane] = values;
    }
    const float time = next_.a + time_bias_;
    if (lane == 0)
      shared_.steps[warp_] = {expf(rate_ * (time > 20 ? time : log1pf(expf(time)))), Sigmoid(next_.b)};
  }

  // Eight lanes hold four columns. Entry 4 * i + c of a lane's matrix is four rows of column c, from 32 * i
  // + 4 * (lane % 8).
  __device__ void Update(int slot) {
    const int lane = LaneIndex();
    auto& prepared = shared_.prepared[slot];
    Four& columns = prepared[kV][threadIdx.x / 8];
    const Four v = columns;
    const float2 step = shared_.steps[slot];
    Four k[4];
#pragma unroll
    for (int i = 0; i < 4; ++i) k[i] = prepared[kK][8 * i + lane % 8];

    float sums[4] = {};
#pragma unroll
    for (int i = 0; i < 64; ++i) {
      float& entry = matrix_[i / 16 * 4 + i % 4].at[i / 4 % 4];
      entry *= step.x;
      sums[i % 4] = fmaf(entry, k[i / 16].at[i / 4 % 4], sums[i % 4]);
    }
    float changes[4];
#pragma unroll
    for (int c = 0; c < 4; ++c) changes[c] = step.y * (v.at[c] - LaneSum<8>(std::exchange(sums[c], 0)));
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const Four q = prepared[kQ][8 * i + lane % 8];
#pragma unroll
      for (int j = 0; j < 16; ++j) {
        float& entry = matrix_[4 * i + j % 4].at[j / 4];
        entry = fmaf(k[i].at[j / 4], changes[j % 4], entry);
        sums[j % 4] = fmaf(entry, q.at[j / 4], sums[j % 4]);
      }
    }

    // Lanes trade halves of their sums, until lanes 2c and 2c + 1 of the eight have column c.
    const auto trade = [&](float low, float high, int bit) {
      const bool upper = (lane & bit) != 0;
      return (upper ? high : low) + __shfl_xor_sync(kWholeWarp, upper ? low : high, bit);
    };
    const float output = LaneSum<2>(trade(trade(sums[0], sums[2], 4), trade(sums[1], sums[3], 4), 2));
    __syncwarp();
    if (lane % 2 == 0) columns.at[lane % 8 / 2] = output;
  }

  __device__ void Save(int state, int last_token) const {
    HeadState& to = State(state);
#pragma unroll
    for (int i = 0; i < 16; ++i) to.matrix[i][threadIdx.x] = matrix_[i];
    if (warp_ >= kHistory) return;
    LaneInputs inputs;
    inputs.Read(Held(last_token + 1 - kHistory + warp_), [](const Four* four) { return *four; });
    inputs.Write(to.history[warp_]);
  }

  __device__ void Finish(int token) const {
    const DeltaShape& shape = args_.shape;
    const int lane = LaneIndex();
    Four values = shared_.prepared[warp_][kV][lane];
    const float mean = __fdividef(LaneSum(values.Dot(values)), static_cast<float>(shape.head_dim));
    if (!HasChannels()) return;
    const float factor = rsqrtf(mean + shape.norm_epsilon) * args_.output_scale;
    const Four weights = reinterpret_cast<const Four*>(args_.norm)[lane];
    const Four z = shared_.z[warp_][lane];
#pragma unroll
    for (int i = 0; i < 4; ++i) values.at[i] *= factor * weights.at[i] * (z.at[i] * Sigmoid(z.at[i]));
    args_.output.At<uint2>(Row(token), head_ * shape.head_dim + 4 * lane) = {
        PackHalves(values.at[0], values.at[1]), PackHalves(values.at[2], values.at[3])};
  }

  const DeltaArgs& args_;
  const DeltaWork& work_;
  Shared& shared_;
  const int head_;
  const int warp_;
  const int key_head_ = args_.shape.KeyHead(head_);
  float rate_;
  float time_bias_;
  Four matrix_[16];
  LaneInputs next_;  // The warp's token of the coming chunk.
  Four next_z_{};
};

template <int kRegisters>
__global__ void __maxnreg__(kRegisters) DeltaKernel(const __grid_constant__ DeltaArgs args) {
  __shared__ Shared shared;
  __shared__ uint32_t work_words[sizeof(DeltaWork) / 4];  // To spare registers.
  LetNextKernelStart();
  FetchArguments(args);
  const int heads = args.shape.value_heads;
  for (int task = blockIdx.x; task < args.work_count * heads; task += gridDim.x) {
    __syncthreads();
    if (threadIdx.x < sizeof(DeltaWork) / 4)
      work_words[threadIdx.x] = reinterpret_cast<const uint32_t*>(args.work + task / heads)[threadIdx.x];
    __syncthreads();
    const auto& work = *reinterpret_cast<const DeltaWork*>(work_words);
    if (work.rows == 0) break;
    Block block(args, work, shared, task % heads);
    block.Open();
    WaitForEarlierKernels();
    block.Run();
  }
  WaitForEarlierKernels();
}

}  // namespace

void RunDeltaNet(const Gpu& gpu, const DeltaArgs& args) {
  const int tasks = args.work_count * args.shape.value_heads;
  // A long task is bound by arithmetic, so it gets an SM to itself if there are enough.
  const Grid wide{tasks, kThreads, 0, tasks <= gpu.sms ? 1 : 2};
  if (args.output.rows > kFewRows) return Launch(gpu, DeltaKernel<128>, wide, args);
  // A quarter of an SM has 16,384 registers. Three warps of a matvec block leave this many for two warps.
  Launch(gpu, DeltaKernel<112>, {gpu.sms, kThreads, 0, 2}, args);
}

}  // namespace iskra::cuda
