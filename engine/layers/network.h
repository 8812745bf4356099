// The forward pass of every model and drafter, on either device.
#pragma once

#include <memory>
#include <variant>
#include <vector>

#include "engine/layers/kinds.h"

namespace iskra {

template <typename D>
class Network {
 public:
  // The planner's spec must outlive it.
  explicit Network(D::Planner& plan) : spec_(plan.spec) {
    const auto make = [&](const auto& spec) { return NewLayer(spec, plan); };
    input_ = std::visit(make, spec_.input);
    for (const BlockSpec& block : spec_.blocks) sublayers_.push_back(std::visit(make, block.sublayer));
    residual_ = std::visit(make, spec_.residual);
    outputs_.push_back(make(spec_.head));
    if (spec_.draft) outputs_.push_back(make(*spec_.draft));
  }

  void Run(D::Step& step) const {
    if (step.batch.cache_only) return FillCache(step);
    typename D::Activation normed = residual_->Start(step, *input_);
    for (int block = 0; block < std::ssize(sublayers_); ++block) {
      normed = residual_->Join(step, block, sublayers_[block]->Run(step, normed));
      if (spec_.EndsLayer(block)) step.Tap(spec_.blocks[block].layer + 1);
    }
    if (step.batch.outputs.empty()) return;
    for (const auto& output : outputs_) output->Run(step);
  }

 private:
  // Every sublayer takes the input itself.
  void FillCache(D::Step& step) const {
    const typename D::Activation normed = input_->Run(step, spec_.NormBefore(0));
    for (const auto& sublayer : sublayers_) sublayer->FillCache(step, normed);
  }

  const ModelSpec& spec_;
  std::unique_ptr<InputLayer<D>> input_;
  std::vector<std::unique_ptr<Sublayer<D>>> sublayers_;
  std::unique_ptr<Residual<D>> residual_;
  std::vector<std::unique_ptr<OutputLayer<D>>> outputs_;
};

}  // namespace iskra
