#include "engine/checks/selftest_cases.h"

namespace iskra {

// Each case adds a kernel or two to those of the ones before, so the first that fails names the fault.
void AddHyperConnectionCases(Cases& cases) {
  RandomModel model = RandomCompressed();
  model.layers = 1;
  model.ratios = {0};
  model.window = 9;
  model.zeroed = {"attn_output_b", "ffn_down", "ffn_down_exps"};
  cases.push_back({"hyper-connections", model});
  model.zeroed = {"attn_output_b"};
  model.hidden = 208;
  model.hyper_connections = {.count = 3, .rounds = 20, .epsilon = 0.01F};
  cases.push_back({"hyper-connections, hashed experts", model});
  model.hashed_layers = 0;
  cases.push_back(
      {"hyper-connections, scored experts",
       WithExperts(model, {.experts = 300, .top_k = 6, .scoring = Scoring::kSqrtSoftplus, .scale = 1.5F}, 32,
                   48)});
  cases.push_back({"hyper-connections, dense", {.hyper_connections = model.hyper_connections}});
}

}  // namespace iskra
