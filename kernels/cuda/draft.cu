#include "kernels/cuda/columns.cuh"
#include "kernels/cuda/common/warp.cuh"
#include "kernels/cuda/draft.h"

namespace iskra::cuda {
namespace {

constexpr int kSumThreads = 1024;

__device__ half Saturated(float value) { return __float2half_rn(fminf(fmaxf(value, -65504.0F), 65504.0F)); }
struct TapWork {
  RowBuffer residual;
  Operand taps;
  int first_column;

  __device__ void operator()(int row, int column) const {
    taps.At<half>(row, first_column + column) = Saturated(Read(residual, row, column) * kTapScale);
  }
};

struct OffsetWork {
  RowBuffer residual;
  int block;
  const float* offsets;

  __device__ void operator()(int row, int column) const {
    residual.At(row, column) =
        Read(residual, row, column) + offsets[(row % block == 0 ? 0 : residual.columns) + column];
  }
};

template <typename Rows>
__device__ float Convolved(const ConvolutionArgs& args, const Rows& input, int row, int column) {
  float sum = 0;
  for (int tap = 0; tap < args.taps && tap <= row % args.block; ++tap) {
    const int at = tap * args.columns + column;
    sum += (args.base[at] + Read(args.terms, row, at / args.group)) * Read(input, row - tap, column);
  }
  return sum;
}

struct ConvolveWork {
  ConvolutionArgs args;
  Operand input;
  float factor;
  Operand output;

  __device__ void operator()(int row, int column) const {
    output.At<half>(row, column) = Saturated(factor * Convolved(args, input, row, column));
  }
};

struct AddConvolvedWork {
  ConvolutionArgs args;
  RowBuffer input;
  RowBuffer residual;

  __device__ void operator()(int row, int column) const {
    residual.At(row, column) = Read(residual, row, column) + Convolved(args, input, row, column);
  }
};

struct AddLogitsWork {
  RowBuffer logits;
  const SampleResult* best;
  int count;
  RowBuffer scores;

  __device__ void operator()(int row, int column) const {
    const float logit = Read(logits, row, column);
    const bool dropped = count > 0 && logit < Read(logits, row, __ldcg(&best[row].top_tokens[count - 1]));
    scores.At(row, column) = dropped ? -INFINITY : logit + Read(scores, row, column);
  }
};

// The block's sum of term(0) to term(count - 1), once in a kernel.
template <typename Term>
__device__ float BlockSum(int count, const Term& term) {
  static_assert(kSumThreads == kLanes * kLanes);
  __shared__ float warp_sums[kLanes];
  float sum = 0;
  for (int i = threadIdx.x; i < count; i += kSumThreads) sum += term(i);
  warp_sums[threadIdx.x / kLanes] = LaneSum(sum);
  __syncthreads();
  return LaneSum(warp_sums[LaneIndex()]);
}

// Calls put(column, the RMSNorm of get(column)); without weights, put(column, get(column)).
template <typename Get, typename Put>
__device__ void Norm(const SavedRows& shape, const float* weights, const Get& get, const Put& put) {
  const float squares = BlockSum(shape.columns, [&](int i) { return get(i) * get(i); });
  const float inverse_rms = rsqrtf(squares / static_cast<float>(shape.columns) + shape.epsilon);
  for (int i = threadIdx.x; i < shape.columns; i += kSumThreads)
    put(i, weights != nullptr ? get(i) * inverse_rms * weights[i] : get(i));
}

__device__ half* SavedRow(const SavedRows& saved, int row) {
  return reinterpret_cast<half*>(saved.data) + static_cast<int64_t>(saved.places[row]) * saved.columns;
}

__global__ void __maxnreg__(kColumnRegisters) SaveKernel(Operand taps, SavedRows saved) {
  LetNextKernelStart();
  if (IsSpareBlock(taps.rows)) return;
  WaitForEarlierKernels();
  half* out = SavedRow(saved, blockIdx.x);
  Norm(
      saved, saved.weights, [&](int i) { return Read(taps, blockIdx.x, i) * (1 / kTapScale); },
      [&](int i, float value) { out[i] = Saturated(value); });
}

__global__ void __maxnreg__(kColumnRegisters)
    JoinKernel(RowBuffer residual, const float* weights, SavedRows saved, float scale, Operand output) {
  WaitForEarlierKernels();
  LetNextKernelStart();
  const int row = blockIdx.x / 2 % output.rows;  // Spare blocks repeat a row, to hold their places.
  const bool own = blockIdx.x % 2 == 0;
  const half* recalled = SavedRow(saved, row);
  Norm(
      saved, own ? weights : saved.weights,
      [&](int i) { return own ? Read(residual, row, i) : __half2float(__ldcg(recalled + i)); },
      [&](int i, float value) {
        output.At<half>(row, own ? i : saved.columns + i) = Saturated(value * scale);
      });
}

__global__ void __maxnreg__(kColumnRegisters) StepKernel(StepArgs args) {
  LetNextKernelStart();
  if (IsSpareBlock(args.features.rows)) return;
  WaitForEarlierKernels();
  const int row = blockIdx.x;
  const int rank = args.predecessors.columns;
  for (int i = threadIdx.x; i < rank; i += kSumThreads) {
    const float gate = args.gates.data != nullptr ? Read(args.gates, row, i) : 1;
    args.features.At<half>(row, i) = Saturated(Read(args.predecessors, row, i) * gate * kTapScale);
  }
  if (args.confidence == nullptr) return;
  const float sum = BlockSum(args.hidden + rank, [&](int i) {
    return args.confidence[i] * (i < args.hidden
                                     ? Read(args.normed, args.first_output + row, i) / args.normed_scale
                                     : Read(args.predecessors, row, i - args.hidden));
  });
  if (threadIdx.x == 0) args.chances[row] = Sigmoid(sum + args.confidence[args.hidden + rank]);
}

}  // namespace

void TapRows(const Gpu& gpu, const RowBuffer& residual, const Operand& taps, int first_column) {
  ForEachColumn(gpu, taps.rows, residual.columns, TapWork{residual, taps, first_column});
}

void OffsetRows(const Gpu& gpu, const RowBuffer& residual, int rows, int block, const float* offsets) {
  ForEachColumn(gpu, rows, residual.columns, OffsetWork{residual, block, offsets});
}

void ConvolveOperand(const Gpu& gpu, const ConvolutionArgs& args, const Operand& input, float factor,
                     const Operand& output) {
  ForEachColumn(gpu, input.rows, args.columns, ConvolveWork{args, input, factor, output});
}

void AddConvolved(const Gpu& gpu, const ConvolutionArgs& args, const RowBuffer& input, int rows,
                  const RowBuffer& residual) {
  ForEachColumn(gpu, rows, args.columns, AddConvolvedWork{args, input, residual});
}

void SaveRows(const Gpu& gpu, const Operand& taps, const SavedRows& saved) {
  Launch(gpu, SaveKernel, EvenGrid(gpu, taps.rows, {taps.rows, kSumThreads}), taps, saved);
}

void JoinRows(const Gpu& gpu, const RowBuffer& residual, const float* weights, const SavedRows& saved,
              float scale, const Operand& output) {
  Launch(gpu, JoinKernel, EvenGrid(gpu, output.rows, {2 * output.rows, kSumThreads}), residual, weights,
         saved, scale, output);
}

void PrepareStep(const Gpu& gpu, const StepArgs& args) {
  Launch(gpu, StepKernel, EvenGrid(gpu, args.features.rows, {args.features.rows, kSumThreads}), args);
}

void AddLogits(const Gpu& gpu, const RowBuffer& logits, int rows, const SampleResult* best, int count,
               const RowBuffer& scores) {
  ForEachColumn(gpu, rows, logits.columns, AddLogitsWork{logits, best, count, scores});
}

}  // namespace iskra::cuda
