// Hyper-connections: a token's residual is `count` streams, which all start as its embedding.
//
// Before a sublayer, an RMSNorm without weights over all the streams is projected to a mix of three parts.
// Each part is multiplied by a scale of its own, and each number gets a bias. Then
//
//   in = sigmoid(first part) + epsilon;  out = 2 sigmoid(second part);  M = softmax of each row + epsilon
//
// M's columns and rows are divided in turn by their sums + epsilon, `rounds` times the columns, which come
// first and last. The sublayer's norm takes the sum of in[i] * stream i, and afterwards
//
//   stream j = out[j] * the sublayer's result + the sum of M[i][j] * stream i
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
