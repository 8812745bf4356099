// Hyper-connections on the GPU; kernels/hyper_connection_shape.h has the mathematics.
//
// Two kernels stand between one sublayer and the next. The first takes the columns a tile at a time: it mixes
// the result into the residuals, and projects that tile of them. The second adds up a row's tiles to its mix,
// and makes the next sublayer's input.
#pragma once

#include "kernels/cuda/experts/experts.h"
#include "kernels/hyper_connection_shape.h"

namespace iskra::cuda {

inline constexpr int kMaxResiduals = 4;

struct HyperConnectionArgs {
  HyperConnectionShape shape;
  int rows = 0;
  int stride = 0;              // The residual's.
  float* residuals = nullptr;  // [rows][count][stride]
  float* mix = nullptr;        // [rows][kLanes]
  float* partials = nullptr;   // [rows][tiles of columns][kLanes]

  // The Sinkhorn iterations take 2 us. If set, they are left to the next ScatterToResiduals, which does them
  // while it waits, but once for every tile.
  bool defers_sinkhorn = false;

  // Of the sublayer that comes next.
  const float* projection = nullptr;  // [mixes][count * hidden]
  const float* scales = nullptr;
  const float* biases = nullptr;
  int mixes = 0;
};

struct SublayerResult {
  enum class Kind : uint8_t {
    kEmbedding,  // Every residual becomes the token's row.
    kPlain,      // The token's row is the result.
    kExperts,    // The rows are the products of `routing`.
  };

  Kind kind = Kind::kEmbedding;
  const float* rows = nullptr;  // With the residuals' stride.
  Routing routing;
};

// Before its wait it reads the residuals, the mix and the choices of experts. So the sublayer must have a
// kernel that settles them: AttendCompressed, or the experts' gate-up product.
void ScatterToResiduals(const Gpu& gpu, const HyperConnectionArgs& args, const SublayerResult& result);

// The norm's row becomes the residuals' weighted sum, and is normalized. Before its wait it reads only
// weights.
void GatherResiduals(const Gpu& gpu, const HyperConnectionArgs& args, const NormArgs& norm);

}  // namespace iskra::cuda
