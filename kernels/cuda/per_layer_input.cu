#include <numbers>

#include "kernels/cuda/columns.cuh"
#include "kernels/cuda/matmul/epilogue.cuh"
#include "kernels/cuda/normalize.cuh"
#include "kernels/cuda/per_layer_input.h"

namespace iskra::cuda {
namespace {

// A warp takes one layer of one row.
__global__ void __launch_bounds__(kRowThreads) PerLayerMixKernel(PerLayerMix mix, int rows) {
  constexpr int kWarps = kRowThreads / kLanes;
  LetNextKernelStart();
  WaitForEarlierKernels();
  const int layers = mix.inputs.columns / mix.width;
  for (int task = WarpIndex() * gridDim.x + blockIdx.x; task < rows * layers; task += kWarps * gridDim.x) {
    const int row = task / layers;
    const int first = task % layers * mix.width;
    const float scale = mix.projection_scale / __ldcg(mix.inverse_rms + row);
    const auto projected = [&](int i) { return Read(mix.projected, row, first + i) * scale; };
    float squares = 0;
    for (int i = LaneIndex(); i < mix.width; i += kLanes) squares += projected(i) * projected(i);
    const float factor = rsqrtf(LaneSum(squares) / static_cast<float>(mix.width) + mix.epsilon);
    for (int i = LaneIndex(); i < mix.width; i += kLanes) {
      mix.inputs.At(row, first + i) =
          (Read(mix.inputs, row, first + i) + projected(i) * factor * mix.norm[i]) /
          std::numbers::sqrt2_v<float>;
    }
  }
}

struct PerLayerGateWork {
  RowBuffer gates;
  const float* inverse_rms;
  RowBuffer inputs;
  Gating gating;
  Operand output;

  __device__ void operator()(int row, int column) const {
    output.At<half>(row, column) = GatedActivation(
        gating, Read(gates, row, column) / __ldcg(inverse_rms + row), Read(inputs, row, column));
  }
};

}  // namespace

void MixPerLayerInputs(const Gpu& gpu, const PerLayerMix& mix, int rows) {
  Launch(gpu, PerLayerMixKernel, EvenGrid(gpu, rows, {rows, kRowThreads}), mix, rows);
}

void GatePerLayerInputs(const Gpu& gpu, const RowBuffer& gates, const float* inverse_rms,
                        const RowBuffer& inputs, const Gating& gating, const Operand& output) {
  ForEachColumn(gpu, output.rows, gates.columns,
                PerLayerGateWork{gates, inverse_rms, inputs, gating, output});
}

}  // namespace iskra::cuda
