#include "loader/model/checkpoint.h"

#include <cstdlib>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "gtest/gtest.h"
#include "loader/files/test_files.h"
#include "loader/model/checkpoint_text.h"
#include "loader/model/describe.h"
#include "loader/model/sublayers.h"

namespace iskra {
namespace {

using namespace std::string_literals;
using Metadata = std::map<std::string, TestGguf::Value>;
using Opened = absl::StatusOr<std::shared_ptr<const Checkpoint>>;

// Two layers, hidden size 8, two query heads and one key head of size 16.
std::vector<TestTensor> TinyTensors(std::string_view model_type, Container container) {
  const auto is = [&](std::string_view start) { return model_type.starts_with(start); };
  const bool hybrid = is("qwen35") || is("qwen3_5");
  SpecBuilder model(container, [](std::string_view /*name*/) { return false; });
  model.spec = {.layers = 2, .hidden = 8, .vocab = 10};
  const AttentionOptions attention{.shape = {.heads = 2, .kv_heads = 1, .head_dim = 16, .gated = hybrid},
                                   .qkv_biases = is("qwen2") || is("gpt"),
                                   .output_bias = is("gpt"),
                                   .qk_norms = is("qwen3"),
                                   .sinks = is("gpt")};
  MoeOptions moe{.router = {3, 2}, .width = 12, .biases = is("gpt")};
  if (hybrid) moe.shared = {.width = 12, .affixes = {"_shexp", "mlp.shared_expert."}};
  model.AddEmbedding();
  for (const int layer : {0, 1}) {
    model.EnterLayer(layer);
    model.AddBlock(kAttentionNorm, hybrid && layer == 0 ? SublayerSpec(DeltaNet(model, {1, 2, 4}))
                                                        : Attention(model, attention));
    model.AddBlock(kMlpNorm, is("gpt") || model_type.ends_with("moe") ? SublayerSpec(Moe(model, moe))
                                                                      : Mlp(model, {12}));
  }
  model.AddHead(false);
  std::vector<TestTensor> tensors;
  for (const TensorSpec* tensor : model.spec.Tensors()) tensors.push_back({tensor->name, tensor->shape});
  return tensors;
}

// `keys` lack the family's prefix.
TestGguf TinyGguf(const std::string& family, Metadata keys = {}) {
  keys.insert({{"block_count", 2U},
               {"embedding_length", 8U},
               {"feed_forward_length", 12U},
               {"context_length", 131072U},
               {"attention.head_count", 2U},
               {"attention.head_count_kv", 1U},
               {"attention.key_length", 16U},
               {"attention.layer_norm_rms_epsilon", 1e-5F},
               {"rope.freq_base", 500000.0F}});
  TestGguf gguf = {{{"general.architecture", family}}, TinyTensors(family, Container::kGguf)};
  for (const auto& [key, value] : keys) gguf.metadata[absl::StrCat(family, ".", key)] = value;
  return gguf;
}

Metadata WithExpertKeys(Metadata keys) {
  keys.insert({{"expert_count", 3U}, {"expert_used_count", 2U}, {"expert_feed_forward_length", 12U}});
  return keys;
}

TestGguf HybridGguf(Metadata keys = {}) {
  keys.insert({{"expert_shared_feed_forward_length", 12U},
               {"full_attention_interval", 2U},
               {"ssm.group_count", 1U},
               {"ssm.time_step_rank", 2U},
               {"ssm.state_size", 4U}});
  return TinyGguf("qwen35moe", WithExpertKeys(keys));
}

constexpr std::string_view kExpertMembers = R"("num_experts":3,"num_experts_per_tok":2)";
constexpr std::string_view kHybridMembers =
    R"("num_experts":3,"num_experts_per_tok":2,"full_attention_interval":2,
    "shared_expert_intermediate_size":12,"linear_num_key_heads":1,"linear_num_value_heads":2,"linear_key_head_dim":4)";

void Remove(std::vector<TestTensor>& tensors, std::string_view name) {
  std::erase_if(tensors, [&](const TestTensor& tensor) { return tensor.name == name; });
}

class CheckpointTest : public testing::Test {
 protected:
  Opened Open(const TestGguf& gguf) { return Checkpoint::Open(WriteFile(folder_ / "m.gguf", gguf.Bytes())); }

  // Later members of the config replace earlier ones.
  Opened OpenFolder(std::string_view type, std::string_view members = R"("x":0)",
                    std::string_view omitted = "") {
    WriteFile(
        folder_ / "config.json",
        absl::StrCat(R"({"num_hidden_layers":2,"hidden_size":8,"intermediate_size":12,"num_attention_heads":2,
                "num_key_value_heads":1,"head_dim":16,"vocab_size":10,"rope_theta":500000,"model_type":")",
                     type, "\",", members, "}"));
    std::vector<TestTensor> tensors = TinyTensors(type, Container::kSafetensors);
    Remove(tensors, omitted);
    tensors.push_back({"model.layers.0.self_attn.rotary_emb.inv_freq", {8}});
    WriteFile(folder_ / "model.safetensors", SafetensorsBytes(tensors));
    return Checkpoint::Open(folder_);
  }

  std::filesystem::path folder_ = NewTestFolder();
};

ModelSpec SpecOf(const Opened& opened) {
  EXPECT_TRUE(opened.ok()) << opened.status();
  return opened.ok() ? (*opened)->spec() : ModelSpec();
}

RopeConfig RopeOf(const Opened& opened) { return SpecOf(opened).ropes.at(0); }

const AttentionSpec& AttentionOf(const ModelSpec& spec, int layer) {
  return std::get<AttentionSpec>(spec.blocks.at(size_t{2} * layer).sublayer);
}

std::vector<int> WindowsOf(const Opened& opened) {
  const ModelSpec spec = SpecOf(opened);
  return {AttentionOf(spec, 0).shape.window, AttentionOf(spec, 1).shape.window};
}

bool IsTied(const Opened& opened) { return SpecOf(opened).tied(); }

const StoredTensor& PartOf(const Checkpoint& model, LinearId linear, int part = 0) {
  return model.tensors().at(model.spec().linears.at(std::to_underlying(linear)).parts.at(part).name);
}

TEST_F(CheckpointTest, BothContainersDescribeTheSameModel) {
  for (const std::string family : {"llama", "qwen2", "qwen3"}) {
    for (const Opened& opened : {Open(TinyGguf(family)), OpenFolder(family)}) {
      ASSERT_TRUE(opened.ok()) << opened.status();
      const Checkpoint& model = **opened;
      const AttentionSpec& attention = AttentionOf(model.spec(), 1);
      EXPECT_EQ(model.spec().family, family);
      EXPECT_EQ(model.spec().vocab, 10);
      EXPECT_EQ(model.spec().blocks.size(), 4);
      EXPECT_EQ(attention.shape.adjacent_pairs, family == "llama" && model.gguf() != nullptr);
      EXPECT_EQ(PartOf(model, attention.output).shape, (std::vector<int64_t>{8, 32}));
      EXPECT_EQ(model.spec().linears[std::to_underlying(attention.projection)].biases.size(),
                family == "qwen2" ? 3 : 0);
      EXPECT_EQ(attention.key_norm != VectorId::kNone, family == "qwen3");
      EXPECT_FALSE(IsTied(opened));
      EXPECT_EQ(model.bytes(), 4 * model.parameters());
    }
  }
}

TEST_F(CheckpointTest, TiesTheOutputOnlyWhereTheModelSaysSo) {
  TestGguf gguf = TinyGguf("llama");
  Remove(gguf.tensors, "output.weight");
  EXPECT_TRUE(IsTied(Open(gguf)));
  EXPECT_TRUE(IsTied(OpenFolder("llama", R"("tie_word_embeddings":true)", "lm_head.weight")));
  ExpectError(OpenFolder("llama", R"("x":0)", "lm_head.weight").status(), {"'lm_head.weight' is missing"});
}

// The expected frequencies are those of transformers 5.27's LlamaRotaryEmbedding.
TEST_F(CheckpointTest, RopeEqualsTransformersBitForBit) {
  const std::vector plain = {1.0F,          0.19392276F,   0.03760603F,    0.007292665F,
                             0.0014142134F, 0.0002742482F, 5.3182957e-05F, 1.0313385e-05F};
  const std::vector linear = {0.33333334F,   0.06464092F,   0.012535344F,   0.0024308884F,
                              0.0004714045F, 9.141606e-05F, 1.7727652e-05F, 3.4377952e-06F};
  const std::vector llama3 = {1.0F,         0.19392276F,    0.03760603F,    0.007292665F,
                              0.000524846F, 3.4281024e-05F, 6.6478697e-06F, 1.2891732e-06F};
  const std::vector yarn = {1.0F,          0.19392276F,   0.03760603F,    0.007292665F,
                            0.0010606601F, 0.0001371241F, 1.3295739e-05F, 2.5783463e-06F};
  const std::vector tuned_yarn = {1.0F,          0.19392276F,    0.03760603F,    0.0047390154F,
                                  0.0005656854F, 0.00010969927F, 2.1273183e-05F, 4.125354e-06F};
  const auto expect = [](const Opened& opened, const std::vector<float>& frequencies, float magnitude) {
    EXPECT_EQ(RopeOf(opened).frequencies, frequencies);
    EXPECT_FLOAT_EQ(RopeOf(opened).magnitude, magnitude);
  };
  expect(OpenFolder("llama", R"("rope_scaling":null)"), plain, 1);
  expect(
      OpenFolder("llama", R"("rope_theta":null,"rope_parameters":{"rope_type":"default","rope_theta":5e5})"),
      plain, 1);
  expect(OpenFolder("llama", R"("rope_scaling":{"type":"linear","factor":3})"), linear, 1);
  expect(OpenFolder("llama", R"("rope_parameters":{"rope_type":"llama3","factor":8,"low_freq_factor":1,
      "high_freq_factor":4,"original_max_position_embeddings":8192})"),
         llama3, 1);
  expect(OpenFolder("qwen3", R"("rope_scaling":{"type":"yarn","factor":4})"), yarn, 1.1386294F);
  expect(
      OpenFolder("qwen3", R"("rope_parameters":{"rope_type":"yarn","factor":2.5,"beta_fast":16,"beta_slow":2,
      "original_max_position_embeddings":4096,"truncate":false,"mscale":1,"mscale_all_dim":0.5})"),
      tuned_yarn, 1.0438075F);
  expect(Open(TinyGguf("llama", {{"rope.scaling.type", "none"s}, {"rope.scaling.factor", 3.0F}})), plain, 1);
  expect(Open(TinyGguf("llama", {{"rope.scale_linear", 3.0F}})), linear, 1);
  expect(Open(TinyGguf("qwen3", {{"rope.scaling.type", "yarn"s},
                                 {"rope.scaling.factor", 4.0F},
                                 {"rope.scaling.original_context_length", 32768U}})),
         yarn, 1.1386294F);
  TestGguf divided = TinyGguf("llama");
  divided.tensors.push_back({"rope_freqs.weight", {8}, 3});
  expect(Open(divided), linear, 1);
  divided.tensors.back().value = 0;
  ExpectError(Open(divided).status(), {"m.gguf", "RoPE"});
  EXPECT_EQ(SpecOf(OpenFolder("qwen3", R"("rope_scaling":{"type":"yarn","factor":4})")).context, 131072);
}

TEST_F(CheckpointTest, ReadsSlidingWindowsAsTransformersDoes) {
  using Windows = std::vector<int>;
  EXPECT_EQ(WindowsOf(OpenFolder("mistral")), (Windows{4096, 4096}));
  EXPECT_EQ(WindowsOf(OpenFolder("mistral", R"("sliding_window":null)")), (Windows{0, 0}));
  EXPECT_EQ(WindowsOf(OpenFolder("qwen2", R"("sliding_window":5,"max_window_layers":0)")), (Windows{0, 0}));
  const std::string on = R"("use_sliding_window":true,"sliding_window":5,)";
  EXPECT_EQ(WindowsOf(OpenFolder("qwen2", on + R"("max_window_layers":0)")), (Windows{5, 5}));
  EXPECT_EQ(WindowsOf(OpenFolder("qwen2", on + R"("max_window_layers":2)")), (Windows{0, 0}));
  EXPECT_EQ(WindowsOf(OpenFolder("qwen2", on + R"("max_window_layers":1)")), (Windows{0, 5}));
  EXPECT_EQ(WindowsOf(OpenFolder("qwen3", on + R"("layer_types":["sliding_attention","full_attention"])")),
            (Windows{5, 0}));
  ExpectError(OpenFolder("qwen3", R"("layer_types":["full_attention"])").status(), {"layer_types", "fewer"});
  ExpectError(OpenFolder("qwen3", R"("layer_types":["linear_attention"])").status(), {"'linear_attention'"});
}

TEST_F(CheckpointTest, GptOssHasTheSameRopeFromBothContainers) {
  const Opened json = OpenFolder("gpt_oss", kExpertMembers);
  Metadata keys = {{"rope.scaling.type", "yarn"s},
                   {"rope.scaling.factor", 32.0F},
                   {"rope.scaling.original_context_length", 4096U}};
  EXPECT_EQ(RopeOf(Open(TinyGguf("gpt-oss", WithExpertKeys(keys)))).frequencies, RopeOf(json).frequencies);
  EXPECT_NE(RopeOf(Open(TinyGguf("llama", keys))).frequencies, RopeOf(json).frequencies);
  EXPECT_EQ(WindowsOf(json), (std::vector{128, 0}));
}

TEST_F(CheckpointTest, TakesFusedExpertsAndPassesOverDraftingLayers) {
  TestGguf gguf = HybridGguf({{"block_count", 3U}, {"nextn_predict_layers", 1U}});
  Remove(gguf.tensors, "blk.1.ffn_gate_exps.weight");
  Remove(gguf.tensors, "blk.1.ffn_up_exps.weight");
  gguf.tensors.push_back({"blk.1.ffn_gate_up_exps.weight", {3, 24, 8}});
  gguf.tensors.push_back({"blk.2.nextn.eh_proj.weight", {8, 16}});
  const Opened opened = Open(gguf);
  ASSERT_TRUE(opened.ok()) << opened.status();
  EXPECT_EQ((*opened)->tensors().at("blk.1.ffn_up_exps.weight").shape, (std::vector<int64_t>{3, 12, 8}));
  const std::string text = DescribeCheckpoint(**opened);
  for (const char* line : {"layers          2\n", "2 of 3, of width 12", "shared expert   12",
                           "1 key and 2 value heads", "on 4 dimensions"}) {
    EXPECT_NE(text.find(line), std::string::npos) << text;
  }
  gguf.tensors.push_back({"blk.3.attn_norm.weight", {8}});
  ExpectError(Open(gguf).status(), {"blk.3.attn_norm.weight"});
}

TEST_F(CheckpointTest, RefusesOtherHybridsByName) {
  ASSERT_TRUE(OpenFolder("qwen3_5_moe", kHybridMembers).ok());
  for (const std::string_view member :
       {R"("linear_value_head_dim":8)", R"("linear_conv_kernel_dim":3)", R"("linear_num_key_heads":3)",
        R"("output_gate_type":"sigmoid")", R"("attn_output_gate":false)", R"("mlp_only_layers":[1])",
        R"("decoder_sparse_step":2)", R"("num_experts_per_tok":4)", R"("partial_rotary_factor":0.2)"}) {
    const std::string key(member.substr(1, member.find(':') - 2));
    ExpectError(OpenFolder("qwen3_5_moe", absl::StrCat(kHybridMembers, ",", member)).status(), {key});
  }
  for (const std::string key :
       {"ssm.conv_kernel", "ssm.inner_size", "rope.dimension_count", "expert_gating_func"}) {
    ExpectError(Open(HybridGguf({{key, 5U}})).status(), {key});
  }
  ExpectError(OpenFolder("qwen3_moe", kExpertMembers, "model.layers.1.mlp.experts.up_proj.weight").status(),
              {"'model.layers.1.mlp.experts.0.up_proj.weight' is missing"});
}

TEST_F(CheckpointTest, RefusesConfigsByName) {
  const std::map<std::string, std::string> cases = {
      {R"("model_type":"falcon")", "'falcon'; the supported ones are deepseek_v4, "},
      {R"("quantization_config":{"quant_method":"hqq"})", "quant_method 'hqq'"},
      {R"("hidden_act":"gelu")", "'hidden_act' is 'gelu'"},
      {R"("attention_bias":true)", "attention_bias"},
      {R"("mlp_bias":true)", "mlp_bias"},
      {R"("partial_rotary_factor":0.5)", "partial_rotary_factor"},
      {R"("rope_scaling":{"type":"dynamic","factor":2})", "'rope_scaling.type' is 'dynamic'"},
      {R"("rope_scaling":{"type":"linear"})", "'rope_scaling.factor' is missing"},
      {R"("rope_scaling":"yarn")", "'rope_scaling' is 'yarn'"},
      {R"("rope_parameters":{"llama_4_scaling_beta":0.1})", "llama_4_scaling_beta"},
      {R"("num_attention_heads":0)", "'num_attention_heads' is 0"},
      {R"("num_key_value_heads":3)", "does not divide"},
      {R"("hidden_size":"8")", "'hidden_size' is '8' instead of a number"},
      {R"("hidden_size":8.5)", "whole number"},
      {R"("num_hidden_layers":1e12)", "num_hidden_layers"},
      {R"("num_hidden_layers":1)", "'model.layers.1.self_attn.q_proj.weight' is not supported"},
      {R"("intermediate_size":13)", "has the shape [12, 8], but the model's settings imply [13, 8]"},
  };
  for (const auto& [member, message] : cases)
    ExpectError(OpenFolder("llama", member).status(), {folder_.string(), message});
}

TEST_F(CheckpointTest, RefusesMetadataByName) {
  const Metadata cases = {{"expert_count", 8U},
                          {"rope.dimension_count", 8U},
                          {"rope.scaling.type", "longrope"s},
                          {"attention.value_length", 8U},
                          {"attention.causal", false},
                          {"attention.sliding_window_pattern", 4U},
                          {"attention.head_count_kv", std::vector<int32_t>{1, 2}},
                          {"final_logit_softcapping", 30.0F},
                          {"pooling_type", 1U}};
  for (const auto& [key, value] : cases)
    ExpectError(Open(TinyGguf("llama", {{key, value}})).status(), {"m.gguf", "'llama." + key});
  for (const std::string key : {"general.architecture", "general.type"}) {
    TestGguf gguf = TinyGguf("qwen3");
    gguf.metadata[key] = "other"s;
    ExpectError(Open(gguf).status(), {"m.gguf", key, "'other'"});
  }
  TestGguf gguf = TinyGguf("qwen2");
  gguf.tensors.push_back({"blk.0.attn_output.bias", {8}});
  ExpectError(Open(gguf).status(), {"blk.0.attn_output.bias"});
  gguf.tensors.clear();
  ExpectError(Open(gguf).status(), {"no tensors"});
}

TEST_F(CheckpointTest, DamageGivesAnErrorOrAConsistentModel) {
  std::mt19937 random(3);
  const std::string gguf =
      TinyGguf("qwen3", {{"rope.scaling.type", "yarn"s}, {"rope.scaling.factor", 4.0F}}).Bytes();
  ASSERT_TRUE(OpenFolder("qwen3", R"("rope_scaling":{"type":"yarn","factor":4})").ok());
  const std::string config = *ReadTextFile(folder_ / "config.json");
  for (int round = 0; round < 1000; ++round) {
    WriteFile(folder_ / "m.gguf", Damage(gguf, 800, random));
    WriteFile(folder_ / "config.json", Damage(config, config.size(), random));
    for (const Opened& opened : {Checkpoint::Open(folder_ / "m.gguf"), Checkpoint::Open(folder_)}) {
      if (opened.ok()) {
        const AttentionSpec& attention = AttentionOf((*opened)->spec(), 1);
        EXPECT_EQ(PartOf(**opened, attention.projection).rows(),
                  2 * attention.shape.rotary_pairs * attention.shape.heads);
      } else {
        ExpectError(opened.status(), {folder_.string()});
      }
    }
  }
}

TEST_F(CheckpointTest, IdentityFollowsFilesAndNotPaths) {
  const Opened model = Open(TinyGguf("llama"));
  std::filesystem::create_symlink("m.gguf", folder_ / "link.gguf");
  EXPECT_EQ((*model)->identity(), (*Checkpoint::Open(folder_ / "link.gguf"))->identity());
  EXPECT_NE((*model)->identity(), (*Open(TinyGguf("llama")))->identity());
  const Opened folder = OpenFolder("llama");
  EXPECT_EQ((*folder)->identity(), (*Checkpoint::Open(folder_ / "model.safetensors"))->identity());
  WriteFile(folder_ / "config.json", *ReadTextFile(folder_ / "config.json") + "\n");
  EXPECT_NE((*folder)->identity(), (*Checkpoint::Open(folder_))->identity());
}

TEST_F(CheckpointTest, ReadsTemplatesAndSamplingFromGguf) {
  TestGguf gguf = TinyGguf("llama");
  gguf.metadata.insert({{"tokenizer.chat_template", "chat"s},
                        {"tokenizer.chat_template.tool_use", "tools"s},
                        {"general.sampling.temp", 0.6F},
                        {"general.sampling.top_k", int64_t{-1}}});
  EXPECT_EQ(LoadChatTemplates(**Open(gguf))->chat, "chat");
  EXPECT_EQ(LoadChatTemplates(**Open(gguf))->tool_use, "tools");
  const SamplingDefaults defaults = *LoadSamplingDefaults(**Open(gguf));
  EXPECT_EQ(defaults.temperature, 0.6F);
  EXPECT_EQ(defaults.top_k, 0);
  EXPECT_EQ(defaults.top_p, std::nullopt);
  gguf.metadata["general.sampling.mirostat"] = 2U;
  ExpectError(LoadSamplingDefaults(**Open(gguf)).status(), {"general.sampling.mirostat"});
}

TEST_F(CheckpointTest, ReadsTemplatesAndSamplingFromAFolder) {
  const std::shared_ptr<const Checkpoint> model = *OpenFolder("llama");
  const auto templates = [&](std::string_view file, std::string_view text) {
    WriteFile(folder_ / file, text);
    return LoadChatTemplates(*model);
  };
  EXPECT_EQ(LoadChatTemplates(*model)->chat, "");
  EXPECT_EQ(templates("tokenizer_config.json", R"({"chat_template":null})")->chat, "");
  EXPECT_EQ(templates("tokenizer_config.json", R"({"chat_template":"a"})")->chat, "a");
  EXPECT_EQ(templates("tokenizer_config.json", R"({"chat_template":[{"name":"tool_use","template":"b"}]})")
                ->tool_use,
            "b");
  ExpectError(templates("tokenizer_config.json", R"({"chat_template":3})").status(), {"'chat_template'"});
  EXPECT_EQ(templates("chat_template.jinja",
                      "\xEF\xBB\xBF"
                      "c")
                ->chat,
            "c");

  const auto sampling = [&](std::string_view text) {
    WriteFile(folder_ / "generation_config.json", text);
    return LoadSamplingDefaults(*model);
  };
  EXPECT_EQ(LoadSamplingDefaults(*model)->temperature, std::nullopt);
  EXPECT_EQ(sampling(R"({"repetition_penalty":1.05})")->repeat_penalty, 1.05F);
  EXPECT_EQ(sampling(R"({"temperature":0.7,"do_sample":false})")->temperature, 0);
  ExpectError(sampling(R"({"top_p":95})").status(), {"generation_config.json", "'top_p' is 95"});
}

TEST_F(CheckpointTest, RefusesATokenizerLargerThanTheEmbedding) {
  TestGguf gguf = TinyGguf("llama");
  std::vector<std::string> tokens = {"<unk>", "<s>", "</s>"};
  for (int byte = 0; byte < 256; ++byte) tokens.push_back(absl::StrFormat("<0x%02X>", byte));
  std::vector<int32_t> types = {2, 3, 3};
  types.resize(tokens.size(), 6);
  gguf.metadata.insert({{"tokenizer.ggml.model", "llama"s},
                        {"tokenizer.ggml.tokens", tokens},
                        {"tokenizer.ggml.token_type", types},
                        {"tokenizer.ggml.scores", std::vector<float>(tokens.size())}});
  ExpectError(LoadTokenizer(**Open(gguf)).status(), {"259 tokens", "10 rows"});
}

TEST_F(CheckpointTest, DescribesAPublishedModel) {
  const char* data = std::getenv("ISKRA_TEST_DATA");
  if (data == nullptr) GTEST_SKIP() << "ISKRA_TEST_DATA is not set";
  const Opened model = Checkpoint::Open(std::filesystem::path(data) / "stories260K/stories260K-f32.gguf");
  ASSERT_TRUE(model.ok()) << model.status();
  EXPECT_EQ(LoadTokenizer(**model)->size(), 512);
  const std::string text = DescribeCheckpoint(**model);
  for (const char* line :
       {"family          llama\n", "8 query, 4 key/value, of size 8\n", "F32            48      292800"}) {
    EXPECT_NE(text.find(line), std::string::npos) << text;
  }
}

}  // namespace
}  // namespace iskra
