#include "absl/strings/str_format.h"
#include "engine/checks/selftest_cases.h"

namespace iskra {

void AddMoeCases(Cases& cases) {
  const auto add = [&](std::string_view name, const RandomModel& model) {
    const RouterSpec& router = model.moe->router;
    cases.push_back(
        {absl::StrFormat("experts %d/%d x %d%s", router.top_k, router.experts, model.moe->width, name),
         model});
  };
  add("", WithExperts({}, {5, 2}, 128));
  add(", unnormalized", WithExperts({}, {.experts = 32, .top_k = 3, .renormalize = false}, 80));
  add(", two formats", WithExperts(InFormats({}, {"Q4_K", "Q6_K"}), {5, 4}, 256));
  add(", shared", WithExperts(InFormats({}, {"Q8_0"}), {256, 8}, 32, 96));
  RandomModel clamped = InFormats(RandomWindowed(128), {"Q4_0"});
  clamped.hidden = 224;
  clamped.mlp.gating = {.slope = 1.702F, .limit = 1, .up_offset = 1};
  add(", biased", WithExperts(clamped, {32, 4}, 96));
  RandomModel hybrid = WithExperts(RandomHybrid(), {16, 10}, 64, 64);
  hybrid.adjustments.row_scales = true;
  add(", hybrid, scaled", hybrid);
  add(", scored",
      WithExperts({.layers = 1}, {.experts = 20, .top_k = 3, .scoring = Scoring::kSqrtSoftplus, .scale = 2},
                  48, 32));
  add(", in a sandwich", WithExperts({.sandwich = true}, {12, 2}, 64, 32));
  add(", with norms", WithExperts({.hidden = 208, .mlp = {0, kGeGlu}, .expert_norms = true, .sandwich = true},
                                  {128, 8}, 48, 96));
}

}  // namespace iskra
