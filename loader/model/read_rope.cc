// ModelReader's readers of RoPE settings.
#include <algorithm>
#include <string>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "loader/files/file.h"
#include "loader/model/model_reader.h"

namespace iskra {
namespace {

absl::StatusOr<std::vector<float>> TakeRopeDivisors(TensorMatcher& matcher, int pairs) {
  const TensorSpec divisors{"rope_freqs.weight", {pairs}};
  if (matcher.Find(divisors.name) == nullptr) return std::vector<float>();
  ASSIGN_OR_RETURN(const StoredTensor tensor, matcher.Take(divisors));
  return tensor.ReadFloats();
}

void ReadJsonYarn(Fields& fields, const std::string& prefix, RopeSpec& rope) {
  const double weight = fields.Number(prefix + "mscale", 0, 1e30, 0);
  const double weight_all = fields.Number(prefix + "mscale_all_dim", 0, 1e30, 0);
  const double magnitude = weight > 0 && weight_all > 0
                               ? YarnMagnitude(rope.factor, weight) / YarnMagnitude(rope.factor, weight_all)
                               : YarnMagnitude(rope.factor);
  rope.attention_factor = fields.Positive(prefix + "attention_factor", magnitude);
  rope.extra_magnitude = fields.Positive(prefix + "attn_factor", 1);
  rope.beta_fast = fields.Positive(prefix + "beta_fast", rope.beta_fast);
  rope.beta_slow = fields.Positive(prefix + "beta_slow", rope.beta_slow);
  rope.truncate = fields.Flag(prefix + "truncate", true);
  fields.Ignore(prefix + "finetuned");
}

}  // namespace

RopeSpec ModelReader::ReadGgufRope() {
  RopeSpec rope = {.base = fields.Positive("rope.freq_base", 10000)};
  const double factor =
      fields.Number("rope.scaling.factor", 0, 1e30, fields.Number("rope.scale_linear", 0, 1e30, 0));
  rope.factor = factor == 0 ? 1 : factor;
  const std::string type = fields.Text("rope.scaling.type", "linear");
  if (type == "yarn") {
    rope.scaling = RopeScaling::kYarn;
  } else if (type == "linear" && rope.factor != 1) {
    rope.scaling = RopeScaling::kLinear;
  } else if (type != "linear" && type != "none") {
    fields.Fail("rope.scaling.type", "; the supported ones are none, linear, yarn");
  }
  const int original = fields.Integer("rope.scaling.original_context_length", 0, kMaxContext, 0);
  rope.original_context = original > 0 ? original : spec.context;
  rope.extra_magnitude = fields.Positive("rope.scaling.attn_factor", 1);
  rope.beta_fast = fields.Positive("rope.scaling.yarn_beta_fast", rope.beta_fast);
  rope.beta_slow = fields.Positive("rope.scaling.yarn_beta_slow", rope.beta_slow);
  // yarn_attn_factor stays unread, and so is refused: the converter fills it either with the magnitude or
  // with a multiplier of it.
  fields.RefuseUnless("rope.scaling.yarn_ext_factor", 1.0, "partial YaRN extrapolation");
  fields.Ignore("rope.scaling.finetuned");
  return rope;
}

// Transformers 4 has rope_theta and rope_scaling. Version 5 has rope_parameters, but lets rope_scaling win.
RopeSpec ModelReader::ReadRope(double default_base, std::string prefix) {
  if (gguf()) return ReadGgufRope();
  if (prefix.empty()) prefix = fields.HasAnyUnder("rope_scaling.") ? "rope_scaling." : "rope_parameters.";
  const auto key = [&](std::string_view member) { return absl::StrCat(prefix, member); };
  fields.Strings("rope_scaling");  // Must be collections.
  fields.Strings("rope_parameters");
  // Someone who adds rope_scaling to a version 5 file means to keep its base.
  const double outer_base =
      fields.Positive("rope_theta", fields.Positive("rope_parameters.rope_theta", default_base));
  RopeSpec rope = {.base = fields.Positive(key("rope_theta"), outer_base)};
  rope.original_context = fields.Size("original_max_position_embeddings",
                                      fields.Size(key("original_max_position_embeddings"), spec.context));
  const std::string type = fields.Text(key("rope_type"), fields.Text(key("type"), "default"));
  if (type == "linear") {
    rope.scaling = RopeScaling::kLinear;
    rope.factor = fields.Positive(key("factor"));
  } else if (type == "llama3") {
    rope.scaling = RopeScaling::kLlama3;
    rope.factor = fields.Positive(key("factor"));
    rope.low_frequency_factor = fields.Positive(key("low_freq_factor"));
    rope.high_frequency_factor = fields.Positive(key("high_freq_factor"));
  } else if (type == "yarn") {
    rope.scaling = RopeScaling::kYarn;
    rope.factor = fields.Positive(key("factor"), static_cast<double>(spec.context) / rope.original_context);
    ReadJsonYarn(fields, prefix, rope);
  } else if (type != "default") {
    fields.Fail(key(fields.Has(key("rope_type")) ? "rope_type" : "type"),
                "; the supported ones are default, linear, llama3, yarn");
  }
  fields.RefuseUnread(prefix);
  return rope;
}

int ModelReader::ReadRotaryDims(int head_dim, double usual_fraction) {
  const std::string_view fraction =
      fields.FirstOf({"rope_parameters.compress.partial_rotary_factor", "rope_scaling.partial_rotary_factor",
                      "rope_parameters.partial_rotary_factor", "partial_rotary_factor"});
  const bool counted = gguf() || (!fields.Has(fraction) && fields.Has("qk_rope_head_dim"));
  const std::string_view key = gguf() ? "rope.dimension_count" : counted ? "qk_rope_head_dim" : fraction;
  const double whole = counted ? head_dim : 1;
  if (usual_fraction == 1) fields.RefuseUnless(key, whole, "RoPE on a part of each head in this family");
  const int dims =
      static_cast<int>(fields.Number(key, 0, whole, usual_fraction * whole) * (head_dim / whole));
  if (dims == 0 || dims % 2 != 0) fields.Fail(key, ", which leaves RoPE no whole pairs");
  return dims;
}

RopeConfig ModelReader::MakeRope(RopeSpec rope, int rotary_dims, bool divided) {
  const auto make = [&]() -> absl::StatusOr<RopeConfig> {
    RETURN_IF_ERROR(fields.status());
    if (gguf() && divided) {
      ASSIGN_OR_RETURN(rope.divisors, TakeRopeDivisors(matcher, rotary_dims / 2));
    }
    return InFile(fields.path(), ComputeRope(rope, rotary_dims));
  };
  const absl::StatusOr<RopeConfig> config = make();
  fields.Fail(config.status());
  // Qwen's instructions add YaRN to a config and leave its context length as it was.
  if (rope.scaling == RopeScaling::kYarn)
    spec.context =
        static_cast<int>(std::clamp<double>(rope.factor * rope.original_context, spec.context, kMaxContext));
  return config.value_or(RopeConfig());
}

}  // namespace iskra
