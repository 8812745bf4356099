#include "engine/checks/selftest_cases.h"

namespace iskra {

void AddMlpCases(Cases& cases) {
  cases.push_back({"outliers of 1e6", {.outliers = true}});
  cases.push_back({"MLP with GELU", {.mlp = {200, kGeGlu}}});
  cases.push_back({"MLP with GELU, two formats", InFormats({.mlp = {224, kGeGlu}}, {"Q8_0", "F16"})});
}

}  // namespace iskra
