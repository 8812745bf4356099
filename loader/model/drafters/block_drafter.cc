// DFlash, DFlash2 and DSpark drafters.
#include <algorithm>
#include <cmath>
#include <numeric>
#include <string>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "loader/model/drafters/drafter_parts.h"
#include "loader/model/drafters/stored_drafter.h"

namespace iskra {
namespace {

constexpr int kMostBlockRows = 64;  // A block reaches at most one page further than the target.
constexpr int kMostCandidates = 20;
constexpr int kMostRank = 4096;
constexpr int kSnrFeatures = 128;

// PrismML's first packing, and then llama.cpp's, to which PrismML has moved.
struct Packing {
  std::string_view keys;  // The prefix of the drafter's own, after the architecture's.
  int first_tap;          // Added to each of target_layers.
  std::string_view fusion, fusion_norm, predecessors, successors, confidence, snr;
};

constexpr Packing kDsparkPacking{"dspark.",
                                 1,
                                 "dspark.fc",
                                 "dspark.hidden_norm",
                                 "dspark.markov_head_a",
                                 "dspark.markov_head_b",
                                 "dspark.confidence_head",
                                 "dspark.log_snr_fc"};
constexpr Packing kDflashPacking{"",          0,           "fc",        "enc.output_norm",
                                 "markov_w1", "markov_w2", "conf_proj", "log_snr_fc"};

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
  std::string Own(std::string_view key) const { return absl::StrCat(packing_.keys, key); }
  TensorSpec Weight(std::string_view stem, SpecBuilder::Shape shape = {}) const {
    return model_.Weight({std::string(stem)}, std::move(shape));
  }
  const StoredTensor* Find(std::string_view stem) const { return model_.matcher.Find(Weight(stem).name); }

  void ReadTaps() {
    const std::string key = Own("target_layers");
    const std::vector<double> layers = fields_.Numbers(key);
    const auto lacking = [&](double layer) {
      return !(layer >= 1 - packing_.first_tap && layer < target_.layers - packing_.first_tap);
    };
    if (layers.empty() || std::ssize(layers) > target_.layers || std::ranges::any_of(layers, lacking))
      return fields_.Fail(key, absl::StrCat(", which does not suit a model of ", target_.layers, " layers"));
    for (const double layer : layers) draft_.taps.push_back(static_cast<int>(layer) + packing_.first_tap);
  }

  void ReadBlock() {
    const GgufMetadata& metadata = *model_.files.gguf;
    if (const auto tokens = metadata.values().find("tokenizer.ggml.tokens");
        tokens != metadata.values().end())
      fields_.Fail(CheckDraftVocabulary(fields_.path(), tokens->second.count, target_));
    const bool dspark = &packing_ == &kDsparkPacking;
    Fields tokenizer = Fields::FromGguf(metadata, "tokenizer.ggml.");
    draft_.mask_token = (dspark ? fields_ : tokenizer).Integer(Own("mask_token_id"), 0, target_.vocab - 1);
    fields_.Fail(tokenizer.status());
    draft_.block = fields_.Integer(Own("block_size"), 2, kMostBlockRows);
    draft_.first_draft_row =
        fields_.Flag(Own("sample_from_anchor"), dspark || Find(packing_.predecessors) != nullptr) ? 0 : 1;
    draft_.causal = fields_.Flag("attention.causal", false);
  }

  void AddEnds() {
    const int64_t hidden = model_.hidden();
    BlockInputSpec input{DrafterEmbedding(model_, model_.EmbeddingTensor(), target_),
                         model_.Linear(Weight(packing_.fusion, {hidden, hidden * std::ssize(draft_.taps)})),
                         model_.Norm({std::string(packing_.fusion_norm)})};
    if (fields_.Flag(Own("log_snr_conditioning"), false)) {
      const auto take = [stem = packing_.snr, hidden](TensorMatcher& matcher, const TensorSpec& /*wanted*/) {
        return TakeSnrOffsets(matcher, stem, hidden);
      };
      input.offsets = model_.Vector({.name = "offsets", .shape = {2, hidden}, .take = take});
    }
    spec_.input = input;
    spec_.head = {model_.Norm({"output_norm", "model.norm"}),
                  DrafterHead(model_, model_.HeadTensor(), target_)};
  }

  // Qwen3's.
  void AddLayers() {
    AttentionOptions attention = model_.ReadAttention();
    attention.qk_norms = true;
    const MlpOptions mlp = model_.ReadMlp();
    const int window = model_.ReadWindow(0);
    const std::vector<double> pattern = fields_.Numbers("attention.sliding_window_pattern");
    model_.ForEachLayer([&](int layer) {
      const bool slides = pattern.empty() || pattern[layer % pattern.size()] != 0;
      model_.AddBlock(kAttentionNorm, Attention(model_, attention.WithWindow(slides ? window : 0)));
      model_.AddBlock(kMlpNorm, Mlp(model_, mlp));
    });
    if (!fields_.Has("conv_kernel_size")) return;
    const int group = fields_.Size("conv_group_size");
    if (spec_.hidden % group != 0) fields_.Fail("conv_group_size", ", which does not divide the hidden size");
    spec_.residual = ConvolvedResidual(model_, fields_.Integer("conv_kernel_size", 1, kMostBlockRows), group);
  }

  // DSpark's, or DFlash2's selector.
  void AddMarkovHead() {
    const bool selects = Find("selector_hidden") != nullptr;
    const std::string_view predecessors = selects ? "selector_predecessor" : packing_.predecessors;
    if (const StoredTensor* first = Find(predecessors); first != nullptr || selects) {
      draft_.rank = first == nullptr ? 1 : static_cast<int>(std::min<int64_t>(first->columns(), kMostRank));
      const SpecBuilder::Shape shape{target_.vocab, draft_.rank};
      draft_.predecessors = model_.Table(Weight(predecessors, shape));
      draft_.successors = model_.Linear(Weight(selects ? "selector_successor" : packing_.successors, shape));
    }
    if (selects) {
      draft_.candidates = fields_.Integer("selector_top_k", 1, std::min(kMostCandidates, target_.vocab));
      draft_.gate = model_.Linear(Weight("selector_hidden", {draft_.rank, model_.hidden()}));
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

absl::StatusOr<StoredDrafter> ReadBlockDrafter(Gguf gguf, const ModelSpec& target) {
  const bool dspark = gguf.metadata.Get<std::string_view>("general.architecture").value_or("") == "dspark";
  ASSIGN_OR_RETURN(const Family* family, FindFamily(&Family::name, "", "qwen3"));
  ASSIGN_OR_RETURN(ModelFiles files, GgufAsFamily(std::move(gguf), *family));
  return BlockDrafterReader(files, dspark ? kDsparkPacking : kDflashPacking, target).Read();
}

}  // namespace iskra
