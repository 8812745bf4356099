#include "engine/checks/selftest_cases.h"

namespace iskra {

void AddResidualCases(Cases& cases) {
  cases.push_back({"sandwich norms", {.hidden = 203, .sandwich = true}});
  cases.push_back({"sandwich norms x 5376", {.layers = 1, .hidden = 5376, .mlp = {64}, .sandwich = true}});
  cases.push_back(
      {"sandwich norms, outliers of 1e6", {.mlp = {512, kGeGlu}, .sandwich = true, .outliers = true}});
}

}  // namespace iskra
