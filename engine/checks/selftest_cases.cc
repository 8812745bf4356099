#include "engine/checks/selftest_cases.h"

#include <string_view>

#include "absl/strings/str_format.h"

namespace iskra {
namespace {

void AddFormats(Cases& cases) {
  constexpr float kSharpness = 1.4F;  // Sharp attention multiplies rounding errors, and has its own cases.
  RandomModel mixed{.formats = {}, .sharpness = kSharpness};
  for (const Format& format : AllFormats()) {
    RandomModel model{.hidden = RoundUp(203, format.block_values),
                      .mlp = {RoundUp(601, format.block_values)},
                      .formats = {&format},
                      .sharpness = kSharpness};
    model.attention.qkv_biases = true;
    cases.push_back({absl::StrFormat("format %s", format.name), model});
    mixed.formats.push_back(&format);
  }
  cases.push_back({"mixed formats", mixed});
  cases.push_back({"hidden states", {}, {.hidden = true}});
}

void AddAdjustments(Cases& cases) {
  const auto add = [&](std::string_view name, RandomModel model, const RandomAdjustments& adjustments) {
    model.adjustments = adjustments;
    cases.push_back({absl::StrFormat("adjusted %s", name), model});
  };
  RandomModel dense = InFormats({}, {"Q4_0"});
  dense.attention.qkv_biases = dense.attention.output_bias = true;
  add("rows", dense, {.row_scales = true});
  add("rows, some parts", InFormats(dense, {"Q8_0", "F16"}),
      {.row_scales = true, .exempt = {"attn_k", "ffn_gate"}});
  add("order", dense, {.permutations = true});
  add("order, by part", dense, {.permutations = true, .shared = false, .exempt = {"attn_v"}});
  add("factors", dense, {.row_scales = true, .factors = true});
  add("Hadamard 64", dense,
      {.permutations = true, .factors = true, .hadamard_block = 64, .exempt = {"attn_k"}});
  RandomModel rotated = InFormats(RandomHybrid(), {"Q2_0"});
  rotated.layers = 1;
  rotated.hidden = rotated.mlp.width = 1024;
  rotated.delta = {2, 8, 128, true};
  add("Hadamard 1024", rotated,
      {.factors = true, .hadamard_block = 1024, .exempt = {"ssm_beta", "ssm_alpha"}});
}

}  // namespace

Cases SelftestCases() {
  Cases cases;
  for (const auto add :
       {AddFormats, AddMlpCases, AddAttentionCases, AddDeltaNetCases, AddMoeCases, AddResidualCases,
        AddPerLayerInputCases, AddHyperConnectionCases, AddCompressedAttentionCases, AddAdjustments})
    add(cases);
  return cases;
}

std::vector<DrafterCase> DrafterCases() {
  using enum RandomDrafterKind;
  const RandomModel rotated{.adjustments = {.factors = true, .hadamard_block = 64}};
  const RandomModel ragged{.hidden = 224};
  return {{"drafter DFlash, rotated", kDflash, rotated},
          {"drafter DSpark", kDspark, ragged},
          {"drafter DFlash2", kDflash2, ragged},
          {"drafter MTP", kMtp, RandomHybrid()}};
}

}  // namespace iskra
