// DFlash, DFlash2 and DSpark drafters.
#include <algorithm>
#include <cmath>
#include <numeric>
#include <string>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/status_macros.h"
#include "loader/model/drafters/drafter_parts.h"
#include "loader/model/drafters/stored_drafter.h"

namespace iskra {
namespace {

constexpr int kMostBlockRows = 64;  // A block reaches at most one page further than the target.
constexpr int kMostCandidates = 20;
constexpr int kMostRank = 4096;
constexpr int kSnrFeatures = 128;

// PrismML's first GGUF files, llama.cpp's, to which PrismML has moved, and the makers' safetensors.
struct Packing {
  std::string_view keys;  // The prefix of the drafter's own, after the architecture's.
  std::string_view taps;
  int first_tap;  // Added to each of them.
  std::string_view fusion, fusion_norm, predecessors, successors, confidence, snr;
};

constexpr Packing kDsparkPacking{"dspark.",
                                 "target_layers",
                                 1,
                                 "dspark.fc",
                                 "dspark.hidden_norm",
                                 "dspark.markov_head_a",
                                 "dspark.markov_head_b",
                                 "dspark.confidence_head",
                                 "dspark.log_snr_fc"};
constexpr Packing kDflashPacking{"",          "target_layers", 0,           "fc",        "enc.output_norm",
                                 "markov_w1", "markov_w2",     "conf_proj", "log_snr_fc"};
constexpr Packing kSafetensorsPacking{"dflash_config.",
                                      "target_layer_ids",
                                      1,
                                      "fc",
                                      "hidden_norm",
                                      "markov_head.markov_w1",
                                      "markov_head.markov_w2",
                                      "confidence_head.proj",
                                      "log_snr_fc"};

// The speculators library numbers taps as llama.cpp does, and keeps the layers' settings in an object.
constexpr std::string_view kSpeculatorTaps = "aux_hidden_state_layer_ids";
constexpr char kSpeculatorLayers[] = "transformer_layer_config";

// Safetensors name their tensors with or without "model.".
constexpr Family kBlockDrafter{
    .name = "qwen3", .other_parts = "embed_tokens lm_head t2d", .own_name = [](std::string_view name) {
      return std::string(absl::StripPrefix(name, "model."));
    }};

bool HasArchitecture(Fields& config, std::string_view part) {
  return std::ranges::any_of(config.Strings("architectures"), [&](const std::string& name) {
    return absl::StrContainsIgnoreCase(name, part);
  });
}

absl::StatusOr<std::vector<float>> Affine(const StoredTensor& weight, const StoredTensor& bias,
                                          const std::vector<float>& inputs) {
  ASSIGN_OR_RETURN(const std::vector<float> matrix, weight.ReadFloats());
  ASSIGN_OR_RETURN(const std::vector<float> biases, bias.ReadFloats());
  std::vector<float> outputs;
  for (auto input = inputs.begin(); input != inputs.end(); input += weight.columns()) {
    for (int64_t row = 0; row < weight.rows(); ++row) {
      outputs.push_back(static_cast<float>(std::inner_product(
          input, input + weight.columns(), matrix.begin() + row * weight.columns(), double{biases[row]})));
    }
  }
  return outputs;
}

// Log-SNR conditioning. The latest token is at the top of the range and the masks at its bottom, whatever the
// range is. `tensors` are the weights and biases of two layers.
absl::StatusOr<std::vector<float>> SnrOffsets(const std::vector<StoredTensor>& tensors) {
  constexpr int kWaves = kSnrFeatures / 2;
  std::vector<float> features;
  for (const double time : {1000, 0}) {
    for (int i = 0; i < kSnrFeatures; ++i) {
      const double angle = time * std::pow(1e4, -1.0 * (i % kWaves) / kWaves);
      features.push_back(static_cast<float>(i < kWaves ? std::sin(angle) : std::cos(angle)));
    }
  }
  ASSIGN_OR_RETURN(std::vector<float> inner, Affine(tensors[0], tensors[1], features));
  for (float& value : inner) value /= 1 + std::exp(-value);
  return Affine(tensors[2], tensors[3], inner);
}

absl::StatusOr<StoredTensor> TakeSnrOffsets(TensorMatcher& matcher, std::string_view stem, int64_t hidden) {
  std::vector<StoredTensor> tensors;
  for (const int layer : {1, 2}) {
    const std::string name = absl::StrCat(stem, layer);
    ASSIGN_OR_RETURN(tensors.emplace_back(),
                     matcher.Take({name + ".weight", {hidden, layer == 1 ? kSnrFeatures : hidden}}));
    ASSIGN_OR_RETURN(tensors.emplace_back(), matcher.Take({name + ".bias", {hidden}}));
  }
  return ComputedTensor(tensors[0], {2, hidden}, [tensors] { return SnrOffsets(tensors); });
}

// The weights for the predecessor's row, and the bias, are optional.
absl::StatusOr<StoredTensor> TakeConfidence(TensorMatcher& matcher, const std::string& stem, int64_t hidden,
                                            int64_t size) {
  const std::string name = stem + ".weight";
  ASSIGN_OR_RETURN(const StoredTensor weight,
                   matcher.Take({name, {matcher.Find(name)->columns() == hidden ? hidden : size}}));
  std::optional<StoredTensor> bias;
  if (matcher.Find(stem + ".bias") != nullptr) {
    ASSIGN_OR_RETURN(bias, matcher.Take({stem + ".bias", {1}}));
  }
  return ComputedTensor(weight, {size + 1}, [=]() -> absl::StatusOr<std::vector<float>> {
    ASSIGN_OR_RETURN(std::vector<float> values, weight.ReadFloats());
    values.resize(size + 1);
    if (!bias) return values;
    ASSIGN_OR_RETURN(const std::vector<float> last, bias->ReadFloats());
    values.back() = last[0];
    return values;
  });
}

class BlockDrafterReader {
 public:
  BlockDrafterReader(ModelFiles& files, const Packing& packing, const ModelSpec& target)
      : model_(files), packing_(packing), target_(target) {}

  // Settings that it does not know are not refused, as all that they could change is how many drafts stand.
  absl::StatusOr<StoredDrafter> Read() {
    fields_.RefuseUnless("hyper_connection.count", 0.0, "DeepSeek V4's drafters");
    for (const std::string_view key : {"final_logit_softcapping", "logit_scale", "embedding_scale"})
      fields_.RefuseUnless(key, 0.0, "drafters that scale their embeddings or logits");
    fields_.RefuseUnless(Own("markov_head_type"), std::string("vanilla"), "gated or recurrent Markov heads");
    fields_.RefuseUnless("rope_is_neox_style", true, "drafters with interleaved RoPE");
    CheckVocabulary();
    RETURN_IF_ERROR(FitToTarget(model_, target_));
    if (const StoredTensor* map = model_.matcher.Find("d2t"))
      return TensorError(*map, "reduces the vocabulary, which iskra does not support");
    ReadTaps();
    ReadBlock();
    AddEnds();
    AddLayers();
    AddMarkovHead();
    RETURN_IF_ERROR(fields_.status());
    ASSIGN_OR_RETURN(MatchedTensors tensors, model_.matcher.TakeAll(spec_));
    RETURN_IF_ERROR(model_.matcher.RefuseOthers());
    return StoredDrafter{std::move(spec_), std::move(tensors)};
  }

 private:
  // config.json has them in an object or at its top.
  std::string Own(std::string_view key) const {
    std::string nested = absl::StrCat(packing_.keys, key);
    return model_.gguf() || fields_.Has(nested) ? nested : std::string(key);
  }
  TensorSpec Weight(std::string_view stem, SpecBuilder::Shape shape = {}) const {
    return model_.Weight({std::string(stem), std::string(stem)}, std::move(shape));
  }
  // DFlash2's safetensors give these no suffix.
  TensorSpec Codebook(std::string_view side, SpecBuilder::Shape shape = {}) const {
    return model_.Tensor(
        {absl::StrCat("selector_", side, ".weight"), absl::StrCat("candidate_selector.", side, "_codebook")},
        std::move(shape));
  }
  const StoredTensor* Find(std::string_view stem) const { return model_.matcher.Find(Weight(stem).name); }

  void ReadTaps() {
    const bool speculator = fields_.Has(kSpeculatorTaps);
    const std::string key = speculator ? std::string(kSpeculatorTaps) : Own(packing_.taps);
    const int first = speculator ? 0 : packing_.first_tap;
    const std::vector<double> layers = fields_.Numbers(key);
    const auto lacking = [&](double layer) {
      return !(layer >= 1 - first && layer < target_.layers - first);
    };
    if (layers.empty() || std::ssize(layers) > target_.layers || std::ranges::any_of(layers, lacking))
      return fields_.Fail(key, absl::StrCat(", which does not suit a model of ", target_.layers, " layers"));
    for (const double layer : layers) draft_.taps.push_back(static_cast<int>(layer) + first);
  }

  void ReadBlock() {
    const bool from_anchor = model_.gguf()
                                 ? &packing_ == &kDsparkPacking || Find(packing_.predecessors) != nullptr
                                 : HasArchitecture(fields_, "dspark") && !fields_.Has(kSpeculatorTaps);
    draft_.mask_token = ReadMaskToken();
    draft_.block = fields_.Integer(Own("block_size"), 2, kMostBlockRows);
    draft_.first_draft_row = fields_.Flag(Own("sample_from_anchor"), from_anchor) ? 0 : 1;
    draft_.causal = fields_.Flag(model_.Pick({"attention.causal", "is_causal"}), false);
  }

  int ReadMaskToken() {
    if (&packing_ != &kDflashPacking) return fields_.Integer(Own("mask_token_id"), 0, target_.vocab - 1);
    Fields tokenizer = Fields::FromGguf(*model_.files.gguf, "tokenizer.ggml.");
    const int token = tokenizer.Integer("mask_token_id", 0, target_.vocab - 1);
    fields_.Fail(tokenizer.status());
    return token;
  }

  void CheckVocabulary() {
    if (!model_.gguf()) return fields_.Fail(CheckDraftVocabulary(fields_.path(), spec_.vocab, target_));
    const GgufMetadata& metadata = *model_.files.gguf;
    if (const auto tokens = metadata.values().find("tokenizer.ggml.tokens");
        tokens != metadata.values().end())
      fields_.Fail(CheckDraftVocabulary(fields_.path(), tokens->second.count, target_));
  }

  void AddEnds() {
    const int64_t hidden = model_.hidden();
    // DSpark's safetensors hold frozen copies of the target's, whose own may be quantized and are loaded
    // anyway.
    const bool borrows = !model_.gguf() && HasArchitecture(fields_, "dspark");
    BlockInputSpec input{DrafterEmbedding(model_, borrows ? TensorSpec() : model_.EmbeddingTensor(), target_),
                         model_.Linear(Weight(packing_.fusion, {hidden, hidden * std::ssize(draft_.taps)})),
                         model_.Norm({std::string(packing_.fusion_norm), std::string(packing_.fusion_norm)})};
    if (fields_.Flag(Own("log_snr_conditioning"), false)) {
      const auto take = [stem = packing_.snr, hidden](TensorMatcher& matcher, const TensorSpec& /*wanted*/) {
        return TakeSnrOffsets(matcher, stem, hidden);
      };
      input.offsets = model_.Vector({.name = "offsets", .shape = {2, hidden}, .take = take});
    }
    spec_.input = input;
    spec_.head = {model_.Norm({"output_norm", "model.norm"}),
                  DrafterHead(model_, borrows ? TensorSpec() : model_.HeadTensor(), target_)};
  }

  // Qwen3's.
  void AddLayers() {
    AttentionOptions attention = model_.ReadAttention({.head_dim = 128});
    attention.qk_norms = true;
    const MlpOptions mlp = model_.ReadMlp();
    const std::vector<double> pattern = fields_.Numbers("attention.sliding_window_pattern");
    const int window = model_.gguf() || fields_.Has("sliding_window") ? model_.ReadWindow(0) : 0;
    const std::vector<int> windows = model_.ReadWindows(window, [&](int layer) {
      return pattern.empty() ? model_.gguf() : pattern[layer % pattern.size()] != 0;
    });
    model_.ForEachLayer([&](int layer) {
      model_.AddBlock(kAttentionNorm, Attention(model_, attention.WithWindow(windows[layer])));
      model_.AddBlock(kMlpNorm, Mlp(model_, mlp));
    });
    if (!fields_.Has(Own("conv_kernel_size"))) return;
    const int group = fields_.Size(Own("conv_group_size"));
    if (spec_.hidden % group != 0)
      fields_.Fail(Own("conv_group_size"), ", which does not divide the hidden size");
    spec_.residual =
        ConvolvedResidual(model_, fields_.Integer(Own("conv_kernel_size"), 1, kMostBlockRows), group);
  }

  // DSpark's, or DFlash2's selector.
  void AddMarkovHead() {
    const std::string gate = model_.Pick({"selector_hidden", "candidate_selector.hidden_projection"});
    const bool selects = Find(gate) != nullptr;
    const StoredTensor* first =
        selects ? model_.matcher.Find(Codebook("predecessor").name) : Find(packing_.predecessors);
    if (first != nullptr || selects) {
      draft_.rank = first == nullptr ? 1 : static_cast<int>(std::min<int64_t>(first->columns(), kMostRank));
      const SpecBuilder::Shape shape{target_.vocab, draft_.rank};
      draft_.predecessors =
          model_.Table(selects ? Codebook("predecessor", shape) : Weight(packing_.predecessors, shape));
      draft_.successors =
          model_.Linear(selects ? Codebook("successor", shape) : Weight(packing_.successors, shape));
    }
    if (selects) {
      draft_.candidates = fields_.Integer(Own("selector_top_k"), 1, std::min(kMostCandidates, target_.vocab));
      draft_.gate = model_.Linear(Weight(gate, {draft_.rank, model_.hidden()}));
    }
    if (Find(packing_.confidence) == nullptr) return;
    const auto take = [stem = std::string(packing_.confidence), hidden = model_.hidden()](
                          TensorMatcher& matcher, const TensorSpec& wanted) {
      return TakeConfidence(matcher, stem, hidden, wanted.shape[0] - 1);
    };
    draft_.confidence =
        model_.Vector({.name = "confidence", .shape = {model_.hidden() + draft_.rank + 1}, .take = take});
  }

  ModelReader model_;
  const Packing& packing_;
  const ModelSpec& target_;
  Fields& fields_ = model_.fields;
  ModelSpec& spec_ = model_.spec;
  DraftSpec& draft_ = spec_.draft.emplace();
};

}  // namespace

absl::StatusOr<std::string_view> SafetensorsDrafterWord(const std::filesystem::path& path) {
  ASSIGN_OR_RETURN(Fields config, ReadConfig(path));
  if (HasArchitecture(config, "dspark")) return config.Holds("markov_rank", 0.0) ? "dflash" : "dspark";
  return HasArchitecture(config, "dflash") ? "dflash" : HasArchitecture(config, "eagle3") ? "eagle3" : "";
}

absl::StatusOr<StoredDrafter> ReadBlockDrafter(const std::filesystem::path& path, const ModelSpec& target) {
  if (NamesSafetensors(path)) {
    ASSIGN_OR_RETURN(ModelFiles files, SafetensorsAsFamily(path, kBlockDrafter, kSpeculatorLayers));
    return BlockDrafterReader(files, kSafetensorsPacking, target).Read();
  }
  ASSIGN_OR_RETURN(Gguf gguf, ReadGguf(path));
  const bool dspark = gguf.metadata.Get<std::string_view>("general.architecture").value_or("") == "dspark";
  ASSIGN_OR_RETURN(ModelFiles files, GgufAsFamily(std::move(gguf), kBlockDrafter));
  return BlockDrafterReader(files, dspark ? kDsparkPacking : kDflashPacking, target).Read();
}

}  // namespace iskra
