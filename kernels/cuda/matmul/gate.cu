// SwiGLU or GeGLU as a kernel of its own (silu_and_mul), where no product's epilogue can do it.
#include "kernels/cuda/common/launch.cuh"
#include "kernels/cuda/matmul/epilogue.cuh"

namespace iskra::cuda {
namespace {

constexpr int kThreads = 512;

__global__ void __launch_bounds__(kThreads)
    GateKernel(const float* values, int columns, Gating gating, Operand output) {
  LetNextKernelStart();
  if (IsSpareBlock(output.rows)) return;
  WaitForEarlierKernels();
  const float* gate = values + int64_t{2} * columns * blockIdx.x;
  for (int i = threadIdx.x; i < columns; i += kThreads)
    output.At<half>(blockIdx.x, i) = GatedActivation(gating, __ldcg(gate + i), __ldcg(gate + columns + i));
}

}  // namespace

void GateStored(const Gpu& gpu, const float* values, int columns, const Gating& gating,
                const Operand& output) {
  Launch(gpu, GateKernel, EvenGrid(gpu, output.rows, {output.rows, kThreads}), values, columns, gating,
         output);
}

}  // namespace iskra::cuda
