#include "engine/checks/selftest_cases.h"

namespace iskra {

void AddPerLayerInputCases(Cases& cases) {
  cases.push_back({"per-layer inputs", {.sandwich = true, .per_layer_width = 40}});
  cases.push_back({"per-layer inputs, with all of Gemma 4", InFormats(RandomSandwich(), {"Q8_0", "F16"})});
}

}  // namespace iskra
