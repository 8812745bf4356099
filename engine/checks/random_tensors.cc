// A random model's tensors, each drawn at a size that keeps its activations near 1.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>
#include <numeric>
#include <random>

#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "engine/checks/random_model.h"

namespace iskra {
namespace {

MatrixSource FromFloats(const std::vector<float>& values, int rows) {
  return {FindFormat("F32"), rows, static_cast<int>(values.size()) / rows,
          [values](int64_t begin, std::span<uint8_t> out) {
            std::memcpy(out.data(), reinterpret_cast<const uint8_t*>(values.data()) + begin, out.size());
            return absl::OkStatus();
          }};
}

std::vector<float> Normal(int count, float mean, float deviation, uint64_t seed) {
  std::mt19937_64 random(seed);
  std::normal_distribution<float> normal(mean, deviation);
  std::vector<float> values(count);
  for (float& value : values) value = normal(random);
  return values;
}

std::vector<int32_t> Shuffled(int count, std::mt19937_64& random) {
  std::vector<int32_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::shuffle(order, random);
  return order;
}

class TensorDraw {
 public:
  TensorDraw(const RandomModel& model, const TensorSpec& tensor, int seed)
      : model_(model),
        name_(absl::StripSuffix(tensor.name, ".weight")),
        rows_(std::accumulate(tensor.shape.begin(), tensor.shape.end() - 1, 1, std::multiplies())),
        columns_(static_cast<int>(tensor.shape.back())),
        is_vector_(tensor.shape.size() == 1),
        seed_(seed) {
    if (!absl::ConsumePrefix(&name_, "blk.")) return;
    if (absl::SimpleAtoi(name_.substr(0, name_.find('.')), &layer_)) name_.remove_prefix(name_.find('.') + 1);
  }

  MatrixSource Draw() const {
    if (Among(model_.zeroed)) return Vector(0, 0);
    // clang-format off
    if (Among({"token_embd"}))                 return model_.moe ? TaggedEmbedding() : Matrix(2);
    if (Among({"output"}))                     return Matrix(2);
    if (Among({"ones"}))                       return Vector(1, 0);
    if (Among({"attn_q"}))                     return Matrix(model_.sharpness);
    if (Among({"attn_q_norm", "attn_k_norm"})) return Vector(1.4F);
    if (Among({"attn_sinks"}))                 return model_.ratios.empty() ? Vector(4, 2) : Vector(2, 1);
    // Its input is a mean of many keys, and so small.
    if (Among({"attn_output_b"}))              return Matrix(6);
    if (Among({"ssm_conv1d"}))                 return Vector(0, 0.5F);
    // Memories of a few to some hundred tokens.
    if (Among({"ssm_a"}))                      return Vector(-1, 0.15F);
    if (Among({"ssm_dt.bias"}))                return Vector(-4, 1);
    if (Among({"ffn_gate_inp"}))               return Router();
    if (Among({"ffn_gate_inp_shexp"}))         return Vector(0, Deviation(1, columns_));
    if (Among({"exp_probs_b.bias"}))           return Vector(0, 0.05F);
    if (Among({"ffn_gate_tid2eid"}))           return ExpertTable();
    if (Among({"ffn_down_exps"}))              return Matrix(3);
    if (Among({"attn_norm", "ffn_norm", "output_norm", "router_norm", "expert_norm"})) return Norm();
    if (name_.ends_with("_ape"))               return Vector(0, 1);
    if (name_.ends_with(".bias"))              return Vector(0);
    // clang-format on
    return is_vector_ ? Vector(1) : Matrix(1);
  }

 private:
  static float Deviation(float gain, int columns) { return gain / std::sqrt(static_cast<float>(columns)); }

  bool Among(const TensorNames& names) const { return std::ranges::contains(names, name_); }

  MatrixSource Vector(float mean, float deviation = 0.25F) const {
    const int size = rows_ * columns_;
    return FromFloats(deviation > 0 ? Normal(size, mean, deviation, seed_) : std::vector(size, mean), rows_);
  }

  MatrixSource ExpertTable() const {
    const std::vector<int32_t> experts = RandomTokens(rows_ * columns_, model_.moe->router.experts, seed_);
    return FromFloats(std::vector<float>(experts.begin(), experts.end()), rows_);
  }

  // Column 0 of the embedding is large and constant. Row 3 of gate and up turns it into a huge activation,
  // which down passes to output 5 alone.
  MatrixSource WithOutlier() const {
    std::vector<float> values = Normal(rows_ * columns_, 0, Deviation(1, columns_), seed_);
    for (int i = 0; i < std::ssize(values); ++i) {
      if (name_ == "token_embd" && i % columns_ == 0) values[i] = 30;
      if ((name_ == "ffn_gate" || name_ == "ffn_up") && i == 3 * columns_) values[i] = 70;
      if (name_ == "ffn_down" && i % columns_ == 3) values[i] = i / columns_ == 5 ? 1 : 0;
    }
    return FromFloats(values, rows_);
  }

  MatrixSource Matrix(float gain) const {
    if (model_.outliers && layer_ == 0 && Among({"token_embd", "ffn_gate", "ffn_up", "ffn_down"}))
      return WithOutlier();
    const Format& format = *model_.formats[(seed_ + layer_) % model_.formats.size()];
    MatrixSource source = RandomMatrix(format, rows_, columns_, Deviation(gain, columns_), seed_);
    const RandomAdjustments& wanted = model_.adjustments;
    if (Among(wanted.exempt)) return source;
    if (wanted.row_scales) {
      source.adjustments.read_row_scales = [scales = Normal(rows_, 1, 0.3F, seed_)] { return scales; };
    }
    if (!name_.ends_with("_exps")) source.adjustments.input = Transform(columns_);
    return source;
  }

  std::shared_ptr<const InputTransform> Transform(int columns) const {
    const RandomAdjustments& wanted = model_.adjustments;
    std::mt19937_64 random(wanted.shared ? layer_ : seed_);
    InputTransform transform{.hadamard_block = wanted.hadamard_block};
    if (wanted.factors) transform.factors = Normal(columns, 1, 0.25F, random());
    for (float& factor : transform.factors) factor *= random() % 2 == 0 ? 1 : -1;
    if (wanted.permutations && name_ != "token_embd") transform.order = Shuffled(columns, random);
    return transform == InputTransform() ? nullptr : std::make_shared<InputTransform>(std::move(transform));
  }

  // With experts, the residual's first columns are tags. A token's own dominates its row, the norms bring it
  // to about 2, and the router has a few experts for each.
  int tags() const { return model_.moe ? model_.hidden / 4 : 0; }

  MatrixSource TaggedEmbedding() const {
    std::vector<float> values = Normal(model_.vocab * model_.hidden, 0, 1.5F, seed_);
    for (int64_t token = 0; token < model_.vocab; ++token) {
      std::fill_n(&values[token * model_.hidden], tags(), 0.0F);
      values[token * model_.hidden + token % tags()] = 6 / Deviation(1, model_.hidden);
    }
    return FromFloats(values, model_.vocab);
  }

  MatrixSource Norm() const {
    const float mean = tags() > 0 ? 3.5F : 1;
    std::vector<float> values = Normal(model_.hidden, mean, mean / 4, seed_);
    std::fill_n(values.begin(), tags(), Deviation(2, model_.hidden));
    return FromFloats(values, 1);
  }

  MatrixSource Router() const {
    const int experts = model_.moe->router.experts;
    std::vector<float> values = Normal(experts * model_.hidden, 0, Deviation(0.35F, model_.hidden), seed_);
    std::mt19937_64 random(seed_);
    for (int tag = 0; tag < tags(); ++tag) {
      const std::vector<int32_t> order = Shuffled(experts, random);
      for (int i = 0; i < model_.moe->router.top_k; ++i) values[order[i] * model_.hidden + tag] += 2.2F;
    }
    return FromFloats(values, experts);
  }

  const RandomModel& model_;
  std::string_view name_;
  int layer_ = 0;
  const int rows_;
  const int columns_;
  const bool is_vector_;
  const int seed_;
};

}  // namespace

TensorFinder RandomModel::Tensors() const {
  // Seeds follow the order of the spec's tensors, and so do the formats.
  const ModelSpec spec = Spec();
  std::map<std::string, int> seeds;
  for (const TensorSpec* tensor : spec.Tensors()) seeds.emplace(tensor->name, seeds.size());
  return [model = *this, seeds,
          drawn = std::make_shared<std::map<std::string, MatrixSource>>()](const TensorSpec& tensor) {
    const auto [entry, added] = drawn->try_emplace(tensor.name);
    if (added) entry->second = TensorDraw(model, tensor, seeds.at(tensor.name)).Draw();
    return entry->second;
  };
}

MatrixSource RandomVector(int size, float mean, float deviation, uint64_t seed) {
  return FromFloats(Normal(size, mean, deviation, seed), 1);
}

}  // namespace iskra
