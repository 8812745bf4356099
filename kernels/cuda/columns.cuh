// An elementwise kernel over a step's rows.
#pragma once

#include <algorithm>

#include "kernels/cuda/common/launch.cuh"
#include "kernels/cuda/common/operand.h"
#include "kernels/cuda/common/row_buffer.h"

namespace iskra::cuda {

inline constexpr int kColumnThreads = 512;
inline constexpr int kColumnRegisters = 32;  // Few, to leave room for the next launch.

__device__ inline float Read(const RowBuffer& rows, int row, int column) {
  return __ldcg(&rows.At(row, column));
}

__device__ inline float Read(const Operand& rows, int row, int column) {
  return __half2float(__ldcg(&rows.At<half>(row, column)));
}

template <typename Work>
__global__ void __maxnreg__(kColumnRegisters) ColumnKernel(Work work, int rows, int columns) {
  LetNextKernelStart();
  const int row_runs = CeilDiv(columns, kColumnThreads);
  WaitForEarlierKernels();
  for (int run = blockIdx.x; run < rows * row_runs; run += gridDim.x) {
    const int column = run % row_runs * kColumnThreads + threadIdx.x;
    if (column < columns) work(run / row_runs, column);
  }
}

// Calls work(row, column) for each.
template <typename Work>
void ForEachColumn(const Gpu& gpu, int rows, int columns, const Work& work) {
  const int blocks = std::min(rows * CeilDiv(columns, kColumnThreads), gpu.sms * (rows > kFewRows ? 4 : 1));
  Launch(gpu, ColumnKernel<Work>, EvenGrid(gpu, rows, {blocks, kColumnThreads}), work, rows, columns);
}

}  // namespace iskra::cuda
