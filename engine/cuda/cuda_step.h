// One batch on its way through the layers, as kernel launches.
#pragma once

#include <variant>

#include "engine/cuda/cuda_planner.h"
#include "engine/cuda/cuda_weights.h"
#include "kernels/cuda/experts/experts.h"

namespace iskra {

// An operand, and what a product with it must know.
struct CudaActivation {
  cuda::Operand operand;
  float scale = 1;
  cuda::SplitNorm norm;  // If it has buffers, the first product finishes that norm.
  cuda::ExpertWork experts;
};

struct PendingProduct {
  LinearId linear;
  CudaActivation input;
  bool settled =
      false;  // Whether a kernel of the sublayer has settled all that came before it; see launch.cuh.
};

// With the residual's stride.
struct PendingExperts {
  cuda::Routing routing;
  const float* products = nullptr;
  const float* routed_norm =
      nullptr;  // These two are cuda::ExpertSum's, and need a residual with sandwich norms.
  const float* shared_norm = nullptr;
};

using CudaBranch = std::variant<PendingProduct, PendingExperts>;

// Where a drafter's layers find how to sample, and leave their picks: in pinned memory, at addresses that a
// graph can keep. All but the edits have an entry for each output.
struct CudaPicks {
  SampleRow* rows = nullptr;
  LogitEdit* edits = nullptr;
  SampleResult* results = nullptr;
  float* chances = nullptr;

  CudaPicks From(int output) const { return {rows + output, edits, results + output, chances + output}; }
};

struct CudaStep {
  template <typename T>
  const T* Table(int at) const {
    return reinterpret_cast<const T*>(tables + at);
  }

  const float* Vector(VectorId vector) const { return weights.vector(vector).values; }
  bool generates() const { return batch.phase == Phase::kGenerated; }

  // Sets the residual and the cos/sin table, and returns the residual's norm unless that is kNone.
  CudaActivation Embed(const EmbeddingSpec& embedding, VectorId norm) const;
  // The rows of another table, as FP32. `tokens` are on the device.
  void LookUp(const EmbeddingSpec& embedding, const int32_t* tokens, int count,
              const cuda::RowBuffer& out) const;

  // For a kernel that ends with the residual's norm: its arguments, and what it will have written.
  cuda::NormArgs NormArgsFor(VectorId norm) const;
  CudaActivation Normed(VectorId norm) const;
  CudaActivation Normalize(VectorId norm) const { return Normalize(norm, buffers.normed); }
  CudaActivation Normalize(VectorId norm, uint8_t* operand) const;

  // An operand that a kernel is about to write.
  cuda::Operand Output(uint8_t* data, int count, int columns) const;

  // The one way to multiply. `args` says where the products go, and parts before `first_part` are left out.
  void Multiply(LinearId linear, const CudaActivation& input, cuda::MatmulArgs args, Phase phase,
                int first_part = 0) const;
  void Store(LinearId linear, const CudaActivation& input, float* values, int stride) const {
    Multiply(linear, input, {.values = values, .stride = stride}, batch.phase);
  }
  void Store(LinearId linear, const CudaActivation& input, const cuda::RowBuffer& out) const {
    Store(linear, input, out.data, out.stride);
  }

  // Writes the branch's own sum to `out`, which has the residual's width.
  void Finish(const CudaBranch& branch, const cuda::RowBuffer& out) const;

  // Copies the residual after this many layers to a drafter that wants it.
  void Tap(int layers) const;

  const cuda::Gpu& gpu;
  const ModelSpec& spec;
  const CudaWeights& weights;
  const CudaBuffers& buffers;
  const Batch& batch;
  const int32_t* tables;
  CudaPicks picks;
  int rows = static_cast<int>(batch.tokens.size());
};

struct Cuda {
  using Planner = CudaPlanner;
  using Step = const CudaStep;
  using Activation = CudaActivation;
  using Branch = CudaBranch;
};

}  // namespace iskra
