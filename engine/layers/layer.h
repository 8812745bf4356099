// The parts of a forward pass. `D` is a device's set of types:
//
//   Planner     what a part takes its cache and scratch from, as it is made
//   Step        one batch on its way
//   Activation  the input of a product
//   Branch      a sublayer's result before its last product or sum, so that the residual can fuse that
//
// On a GPU a part makes the same launches for all batches that share a CUDA graph.
#pragma once

#include "engine/layers/ids.h"

namespace iskra {

template <typename D>
class InputLayer {
 public:
  virtual ~InputLayer() = default;

  // Sets the residual, and returns its norm unless that is kNone.
  virtual D::Activation Run(D::Step& step, VectorId norm) const = 0;
};

template <typename D>
class Sublayer {
 public:
  virtual ~Sublayer() = default;

  virtual D::Branch Run(D::Step& step, const D::Activation& normed) const = 0;
  // Leaves in the cache what Run would, and does no more.
  virtual void FillCache(D::Step& /*step*/, const D::Activation& /*normed*/) const {}
};

// Both return the input of the next block, or of the head.
template <typename D>
class Residual {
 public:
  virtual ~Residual() = default;

  virtual D::Activation Start(D::Step& step, const InputLayer<D>& input) const = 0;
  virtual D::Activation Join(D::Step& step, int block, const D::Branch& branch) const = 0;
};

// What follows the blocks, for the batch's output rows.
template <typename D>
class OutputLayer {
 public:
  virtual ~OutputLayer() = default;

  virtual void Run(D::Step& step) const = 0;
};

}  // namespace iskra
