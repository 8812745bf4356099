// What Gemma 3 and its successors have in common.
#pragma once

#include <string>
#include <vector>

#include "loader/model/model_reader.h"

namespace iskra {

inline constexpr int kGemmaHeadDim = 256;
inline constexpr int kGemmaKvHeads = 4;
inline constexpr double kGemmaGlobalBase = 1e6;
inline const std::string kGemmaGlobalRope = "rope_parameters.full_attention.";

inline const Names kGemmaMlpNorm{"ffn_norm", "pre_feedforward_layernorm"};
inline const Names kAfterAttentionNorm{"post_attention_norm", "post_attention_layernorm"};
inline const Names kAfterMlpNorm{"post_ffw_norm", "post_feedforward_layernorm"};

// Scales the embedding, caps the logits, and refuses what no Gemma of ours may ask for.
void ReadGemmaSettings(ModelReader& model);
// Each layer's window, or 0 if it is global.
std::vector<int> ReadGemmaWindows(ModelReader& model, int usual_window);
// With Q and K norms, and without a RoPE. `kv_key` is for messages.
AttentionOptions ReadGemmaHeads(ModelReader& model, const std::string& kv_key, int kv_heads, int head_dim);
RopeConfig ReadGemmaWindowRope(ModelReader& model, int head_dim);

// A block with a norm on either side.
void AddSandwich(ModelReader& model, VectorId before, SublayerSpec sublayer, const Names& after);

}  // namespace iskra
