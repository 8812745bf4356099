// Manifold-constrained hyper-connections (mHC; arXiv:2512.24880, after arXiv:2409.19606): a token has `count`
// residuals, which all start as its embedding.
//
// Before a sublayer, an RMSNorm without weights over all the residuals is projected to a mix of three parts,
// the paper's H_pre, H_post and H_res. Each part is multiplied by a scale of its own, and each number gets a
// bias. Then
//
//   in = sigmoid(first part) + epsilon;  out = 2 sigmoid(second part);  M = softmax of each row + epsilon
//
// Sinkhorn iterations make M doubly stochastic: its columns and rows are alternately divided by their sums +
// epsilon, `rounds` times the columns, which come first and last. The sublayer's norm takes the sum of in[i]
// * residual i, and afterwards
//
//   residual j = out[j] * the sublayer's result + the sum of M[i][j] * residual i
//
// The mix before the last norm has only the first part.
#pragma once

#include "kernels/layout/host_device.h"

namespace iskra {

struct HyperConnectionShape {
  int count = 0;
  int hidden = 0;
  int rounds = 0;
  float epsilon = 0;

  // Where the parts of a mix start.
  ISKRA_HD int out_at() const { return count; }
  ISKRA_HD int matrix_at() const { return 2 * count; }
  ISKRA_HD int mixes() const { return (2 + count) * count; }
};

}  // namespace iskra
