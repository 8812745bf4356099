#include "kernels/cpu/delta.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "kernels/cpu/scalar.h"

namespace iskra::cpu {
namespace {

float Softplus(float value) { return value > 20 ? value : std::log1p(std::exp(value)); }

void ScaleToLength(std::span<float> values, float length) {
  float squares = 0;
  for (const float value : values) squares += value * value;
  const float factor = length / std::sqrt(squares + 1e-6F);
  for (float& value : values) value *= factor;
}

// A key head with its value heads.
class HeadGroup {
 public:
  HeadGroup(const LayerStates& states, const DeltaWeights& weights, int key_head)
      : states_(states), weights_(weights), mixed_(states.channels()), value_(states.padded_dim()) {
    for (int head = 0; head < shape_.value_heads; ++head) {
      if (shape_.KeyHead(head) == key_head) members_.push_back(head);
    }
    const auto add_head = [&](int first) {
      for (int i = 0; i < dim_; ++i) places_.push_back(first + i);
    };
    add_head(key_head * dim_);
    add_head(shape_.k_at() + key_head * dim_);
    for (const int head : members_) add_head(shape_.v_at() + head * dim_);
    for (const int head : members_)
      places_.insert(places_.end(), {shape_.b_at() + head, shape_.a_at() + head});
  }

  void Gather(const float* projected, float* inputs) const {
    for (const int place : places_) *inputs++ = projected[place];
  }

  // Takes a token into `state`. With a null `out` that is all, and `projected` is not read.
  void Advance(const float* inputs, float* state, const float* projected, float* out) {
    Convolve(inputs, state);
    const float* gates = inputs + states_.channels();
    for (int member = 0; member < states_.group(); ++member, gates += 2) {
      const int head = members_[member];
      const float decay = std::exp(weights_.rates[head] * Softplus(gates[1] + weights_.time_biases[head]));
      std::copy_n(mixed_.begin() + (2L + member) * dim_, dim_, value_.begin());
      ApplyDeltaRule({mixed_.data(), &mixed_[dim_], decay, Sigmoid(gates[0])}, dim_, states_.padded_dim(),
                     state + states_.MatrixAt(member), value_.data());
      if (out == nullptr) continue;
      RmsNorm(value_.data(), weights_.norm, shape_.norm_epsilon, value_.data());
      for (int i = 0; i < dim_; ++i) {
        const float z = projected[shape_.z_at() + head * dim_ + i];
        out[head * dim_ + i] = value_[i] * z * Sigmoid(z);
      }
    }
  }

 private:
  void Convolve(const float* inputs, float* history) {
    for (int channel = 0; channel < states_.channels(); ++channel, history += kDeltaTaps - 1) {
      const float* taps = &weights_.taps[int64_t{kDeltaTaps} * places_[channel]];
      float sum = taps[kDeltaTaps - 1] * inputs[channel];
      for (int tap = 0; tap < kDeltaTaps - 1; ++tap) {
        sum += taps[tap] * history[tap];
        history[tap] = tap < kDeltaTaps - 2 ? history[tap + 1] : inputs[channel];
      }
      mixed_[channel] = sum * Sigmoid(sum);
    }
    ScaleToLength(std::span(mixed_).first(dim_), 1 / std::sqrt(static_cast<float>(dim_)));
    ScaleToLength(std::span(mixed_).subspan(dim_, dim_), 1);
  }

  const LayerStates& states_;
  const DeltaShape& shape_ = states_.shape;
  const int dim_ = shape_.head_dim;
  const DeltaWeights& weights_;
  std::vector<int> members_;
  std::vector<int> places_;  // Of the inputs in a projection.
  std::vector<float> mixed_;
  std::vector<float> value_;
};

}  // namespace

void RunDeltaNet(const LayerStates& states, const DeltaWeights& weights, const DeltaRows& rows,
                 int key_head) {
  const StateUse& use = rows.use;
  const int64_t size = states.TentativeAt(0);
  HeadGroup group(states, weights, key_head);
  float* const to = states.HeadState(use.to, key_head);
  const auto note_done = [&](int done) {
    if (use.snapshot >= 0 && done == use.snapshot_rows)
      std::copy_n(to, size, states.HeadState(use.snapshot, key_head));
  };
  if (use.from < 0) {
    std::fill_n(to, size, 0.0F);
  } else {
    const float* from = states.HeadState(use.from, key_head);
    if (from != to) std::copy_n(from, size, to);
    for (int row = 0; row < use.kept; ++row) {
      group.Advance(from + states.TentativeAt(row), to, nullptr, nullptr);
      note_done(row + 1 - use.kept);
    }
  }

  const int firm = rows.count - use.tentative;
  std::vector<float> firm_inputs(states.inputs());
  std::vector<float> draft;
  for (int row = 0; row < rows.count; ++row) {
    if (row == firm) draft.assign(to, to + size);
    const float* projected = rows.projected + row * rows.projected_stride;
    float* inputs = row < firm ? firm_inputs.data() : to + states.TentativeAt(row - firm);
    group.Gather(projected, inputs);
    group.Advance(inputs, row < firm ? to : draft.data(), projected, rows.out + row * rows.out_stride);
    note_done(row + 1);
  }
}

}  // namespace iskra::cpu
