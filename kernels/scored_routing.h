// DeepSeek V4's MoE routing. A token's experts are the top-k of score + bias (noaux_tc), and ties to the
// lower number; in the first layers they come from a table, by the token's id (hash routing). Their weights
// are their scores, brought to a sum of the model's scale. The shared expert has the weight 1.
#pragma once

#include <cmath>

#include "kernels/layout/host_device.h"

namespace iskra {

// sqrtsoftplus.
ISKRA_HD float ExpertScore(float logit) { return sqrtf(logit > 20 ? logit : log1pf(expf(logit))); }

inline constexpr float kScoreSumEpsilon = 1e-20F;

}  // namespace iskra
