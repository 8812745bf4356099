// Manifold-constrained hyper-connections (mHC; arXiv:2512.24880, after arXiv:2409.19606): several residuals
// X.
//
//   X = M' X + out * sublayer(RMSNorm(in . X))
//
// `in`, `out` and M are projected from X, and Sinkhorn's iteration makes M doubly stochastic.
// kernels/hyper_connection_shape.h has the details.
#pragma once

#include <vector>

#include "engine/layers/ids.h"
#include "kernels/hyper_connection_shape.h"

namespace iskra {

struct HyperConnectionSpec {
  struct Mix {
    VectorId projection;  // In FP32, as a GPU projects the residuals while it writes them.
    VectorId scales;
    VectorId biases;
  };

  HyperConnectionShape shape;
  std::vector<Mix> mixes;  // One before each block, and one before the head.
};

}  // namespace iskra
