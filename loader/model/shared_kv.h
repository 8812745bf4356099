// Cross-layer KV sharing (arXiv:2405.12981): a layer that reads the KV cache of an earlier one.
#pragma once

#include "loader/model/model_reader.h"

namespace iskra {

// `attention` without keys and values of its own, for the reader's present layer. It takes those of the last
// layer before `writers` that has the same window.
AttentionOptions ShareKvCache(ModelReader& model, AttentionOptions attention, int writers);

}  // namespace iskra
