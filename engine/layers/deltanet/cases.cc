#include "absl/strings/str_format.h"
#include "engine/checks/selftest_cases.h"

namespace iskra {

void AddDeltaNetCases(Cases& cases) {
  const auto add = [&](RandomModel model, const DeltaShape& delta) {
    model.delta = delta;
    cases.push_back({absl::StrFormat("delta %d/%d x %d%s", delta.value_heads, delta.key_heads, delta.head_dim,
                                     delta.tiled_heads ? ", tiled" : ""),
                     model});
  };
  RandomModel only = RandomHybrid();
  only.layers = 2;
  add(only, {3, 3, 32});
  add(only, {2, 6, 64, true});
  add(only, {2, 4, 128});
  add(InFormats(RandomHybrid(), {"Q4_K", "Q6_K", "Q2_0", "F32", "Q8_0"}), {2, 6, 128, true});
}

}  // namespace iskra
