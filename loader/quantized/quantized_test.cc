// Reading and refusing. tests/quantized compares the values with those of the formats' own libraries.
#include "loader/quantized/quantized.h"

#include <algorithm>
#include <map>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/status_macros.h"
#include "gtest/gtest.h"
#include "loader/files/safetensors.h"
#include "loader/files/test_files.h"

namespace iskra {
namespace {

struct RawTensor {
  std::string dtype;
  std::vector<int64_t> shape;
  std::vector<int32_t> words;  // Repeated to fill it; without any, the bytes are random.
};

struct Sample {
  std::string config;
  std::map<std::string, RawTensor> tensors;  // The layer is "w".
};

std::string WithMethod(std::string_view method, std::string_view rest = "") {
  return absl::StrCat(R"({"quantization_config":{"quant_method":")", method, "\"", rest.empty() ? "" : ",",
                      rest, "}}");
}

std::string WithWeights(std::string_view weights) {
  return WithMethod("compressed-tensors",
                    absl::StrCat(R"("config_groups":{"g":{"weights":{)", weights, "}}}"));
}

const std::map<std::string, Sample>& Samples() {
  static const std::map<std::string, Sample> kSamples = {
      {"fp8",
       {WithMethod("fp8", R"("weight_block_size":[128,128])"),
        {{"w.weight", {"F8_E4M3", {300, 1000}}}, {"w.weight_scale_inv", {"F32", {3, 8}}}}}},
      {"mxfp8",
       {WithMethod("modelopt"), {{"w.weight", {"F8_E4M3", {9, 160}}}, {"w.weight_scale", {"U8", {9, 5}}}}}},
      {"nvfp4",
       {WithMethod("modelopt"),
        {{"w.weight", {"U8", {9, 40}}},
         {"w.weight_scale", {"F8_E4M3", {9, 5}}},
         {"w.weight_scale_2", {"F32", {}}}}}},
      {"gpt-oss",
       {WithMethod("mxfp4"), {{"w_blocks", {"U8", {3, 5, 2, 16}}}, {"w_scales", {"U8", {3, 5, 2}}}}}},
      {"packed",
       {WithWeights(R"("num_bits":3,"group_size":32,"symmetric":false,"actorder":"group")"),
        {{"w.weight_packed", {"I32", {75, 10}}},
         {"w.weight_scale", {"BF16", {75, 3}}},
         {"w.weight_zero_point", {"I32", {8, 3}}},
         {"w.weight_g_idx", {"I32", {96}, {2, 0, 1}}},
         {"w.weight_shape", {"I32", {2}, {75, 96}}}}}},
      {"gptq",
       {WithMethod("gptq", R"("bits":3,"group_size":32,"desc_act":true)"),
        {{"w.qweight", {"I32", {6, 1120}}},
         {"w.scales", {"F16", {2, 1120}}},
         {"w.qzeros", {"I32", {2, 105}}},
         {"w.g_idx", {"I32", {64}, {1, 0}}}}}},
      {"awq",
       {WithMethod("awq", R"("bits":4,"group_size":64)"),
        {{"w.qweight", {"I32", {128, 25}}},
         {"w.scales", {"F16", {2, 200}}},
         {"w.qzeros", {"I32", {2, 25}}}}}},
      {"mlx",
       {R"({"quantization":{"bits":5,"group_size":64}})",
        {{"w.weight", {"U32", {2, 7, 20}}},
         {"w.scales", {"BF16", {2, 7, 2}}},
         {"w.biases", {"BF16", {2, 7, 2}}}}}},
  };
  return kSamples;
}

class QuantizedTest : public testing::Test {
 protected:
  std::string Bytes(const Sample& sample) {
    std::vector<std::string> entries;
    std::string data;
    for (const auto& [name, tensor] : sample.tensors) {
      size_t bytes = tensor.dtype.ends_with("32") ? 4 : tensor.dtype.ends_with("16") ? 2 : 1;
      for (const int64_t size : tensor.shape) bytes *= size;
      entries.push_back(absl::StrFormat(R"("%s":{"dtype":"%s","shape":[%s],"data_offsets":[%d,%d]})", name,
                                        tensor.dtype, absl::StrJoin(tensor.shape, ","), data.size(),
                                        data.size() + bytes));
      const uint32_t mask =
          name.find("scale") != std::string::npos || name == "w.biases" ? 0x3F : 0xFF;  // Finite.
      for (size_t i = 0; i < bytes; ++i) {
        data += static_cast<char>(
            tensor.words.empty() ? random_() & mask : tensor.words[i / 4 % tensor.words.size()] >> i % 4 * 8);
      }
    }
    return SafetensorsBytes(absl::StrCat("{", absl::StrJoin(entries, ","), "}"), data);
  }

  absl::StatusOr<TensorFiles> Open(std::string_view config, std::string_view bytes) {
    WriteFile(folder_ / "config.json", config);
    WriteFile(folder_ / kSafetensorsFile, bytes);
    ASSIGN_OR_RETURN(const TensorFiles raw, ReadSafetensors(folder_));
    return DecodeQuantized(folder_, raw);
  }

  absl::Status Load(std::string_view config, std::string_view bytes) {
    ASSIGN_OR_RETURN(const TensorFiles files, Open(config, bytes));
    for (const StoredTensor& tensor : files.tensors()) {
      std::vector<uint8_t> blocks(tensor.bytes());
      RETURN_IF_ERROR(tensor.Read(0, blocks));
      RETURN_IF_ERROR(tensor.adjustments.RowScales(tensor.rows()).status());
    }
    return absl::OkStatus();
  }

  absl::Status LoadWith(const std::string& sample, const std::string& name, RawTensor tensor) {
    Sample changed = Samples().at(sample);
    changed.tensors[name] = std::move(tensor);
    return Load(changed.config, Bytes(changed));
  }

  absl::Status LoadUnder(const std::string& sample, std::string_view config) {
    return Load(config, Bytes(Samples().at(sample)));
  }

  std::filesystem::path folder_ = NewTestFolder();
  std::mt19937 random_{5};
};

TEST_F(QuantizedTest, AnyRangeEqualsThatPartOfTheWhole) {
  for (const auto& [name, sample] : Samples()) {
    const absl::StatusOr<TensorFiles> files = Open(sample.config, Bytes(sample));
    ASSERT_TRUE(files.ok()) << files.status();
    ASSERT_EQ(files->tensors().size(), 1) << name;
    const StoredTensor& tensor = files->tensors()[0];
    std::vector<uint8_t> whole(tensor.bytes());
    ASSERT_TRUE(tensor.Read(0, whole).ok()) << name;
    for (int round = 0; round < 40; ++round) {
      const size_t begin = random_() % whole.size();
      std::vector<uint8_t> part(1 + (random_() % (whole.size() - begin) >> round % 8));
      ASSERT_TRUE(tensor.Read(static_cast<int64_t>(begin), part).ok());
      ASSERT_TRUE(std::ranges::equal(part, std::span(whole).subspan(begin, part.size())))
          << name << " at " << begin;
    }
  }
}

TEST_F(QuantizedTest, ALongReadIsCutIntoRuns) {
  const Sample wide = {
      WithMethod("fp8"),
      {{"w.weight", {"F8_E4M3", {70, 1 << 17}, {1, -2, 3 << 20}}}, {"w.weight_scale", {"F32", {1}}}}};
  const std::string bytes = Bytes(wide);
  std::string read(70 << 17, '\0');
  ASSERT_TRUE(Open(wide.config, bytes)
                  ->tensors()[0]
                  .Read(0, {reinterpret_cast<uint8_t*>(read.data()), read.size()})
                  .ok());
  EXPECT_TRUE(std::string_view(bytes).substr(0, bytes.size() - sizeof(float)).ends_with(read));
}

TEST_F(QuantizedTest, NamesEachTensorThatIsMissingOrMisshapen) {
  for (const auto& [kind, sample] : Samples()) {
    for (const auto& [name, tensor] : sample.tensors) {
      if (name.ends_with("weight") || name.ends_with("_packed") || name.ends_with("_blocks")) continue;
      Sample lacking = sample;
      lacking.tensors.erase(name);
      ExpectError(Load(sample.config, Bytes(lacking)), {name.substr(0, 14), "missing"});
      RawTensor longer = tensor;
      longer.shape.insert(longer.shape.begin(), 2);
      ExpectError(LoadWith(kind, name, longer), {name, "shape"});
    }
  }
}

TEST_F(QuantizedTest, NamesTheTensorAtFault) {
  ExpectError(LoadWith("fp8", "w.weight", {"F8_E5M2", {2, 2}}), {"'w.weight'", "F8_E5M2"});
  ExpectError(LoadWith("fp8", "w.weight_zero_point", {"I8", {1}}), {"'w.weight_zero_point'", "no part"});
  ExpectError(LoadWith("awq", "w.scales", {"U8", {2, 200}}), {"'w.scales'", "U8 instead of F32"});
  ExpectError(LoadWith("awq", "w.weight", {"F32", {1}}), {"'w.weight'", "twice"});
  ExpectError(LoadWith("gptq", "w.g_idx", {"I32", {64}, {0, 1, 1, 1}}), {"'w.g_idx'", "one size"});
  ExpectError(LoadWith("gptq", "w.g_idx", {"I32", {64}, {0, 1, 2, 3}}), {"'w.scales'", "shape"});
  ExpectError(LoadWith("gptq", "w.qzeros", {"I32", {2, 175}}), {"'w.qzeros'", "5 bits"});
  ExpectError(LoadWith("packed", "w.weight_shape", {"I32", {2}, {75, -1}}), {"'w.weight_shape'", "[75, -1]"});
  ExpectError(LoadUnder("awq", "{}"), {"'w.qweight'", "no quantization settings"});
  const std::string bytes = Bytes(Samples().at("awq"));
  ExpectError(Load(Samples().at("awq").config, bytes.substr(0, bytes.size() - 1)),
              {"'w.scales'", "truncated"});
}

TEST_F(QuantizedTest, RefusesScalesThatWouldSpoilTheWeights) {
  ExpectError(LoadWith("fp8", "w.weight_scale_inv", {"F32", {3, 8}, {-1}}),
              {"'w.weight_scale_inv'", "finite"});
  ExpectError(LoadWith("fp8", "w.weight_scale_inv", {"F32", {1}, {-1}}), {"'w.weight_scale_inv'", "finite"});
  ExpectError(LoadWith("nvfp4", "w.weight_scale_2", {"F32", {}, {-1}}), {"'w.weight_scale_2'", "finite"});
  ExpectError(LoadWith("gpt-oss", "w_scales", {"U8", {3, 5, 2}, {-1}}), {"'w_scales'", "NaN"});
  ExpectError(LoadWith("mlx", "w.biases", {"BF16", {2, 7, 2}, {0x50005000}}), {"'w.biases'", "too large"});
  const Sample lopsided = {
      WithMethod("gptq", R"("bits":8,"sym":true)"),
      {{"w.qweight", {"I32", {8, 4}}}, {"w.scales", {"F16", {1, 4}}}, {"w.qzeros", {"I32", {1, 1}, {7}}}}};
  ExpectError(Load(lopsided.config, Bytes(lopsided)), {"'w.qzeros'", "'sym'"});
}

TEST_F(QuantizedTest, RefusesOtherSchemesByName) {
  const std::map<std::string, std::string> cases = {
      {WithMethod("bitsandbytes"), "quant_method 'bitsandbytes'"},
      {R"({"quantization_config":{"load_in_4bit":true}})", "quant_method is missing"},
      {WithMethod("awq", R"("version":"gemv")"), "version 'gemv'"},
      {WithMethod("gptq", R"("checkpoint_format":"marlin")"), "checkpoint_format 'marlin'"},
      {WithMethod("gptq", R"("bits":4,"rotation":"hadamard")"), "rotation 'hadamard'"},
      {WithMethod("gptq", R"("bits":4.5)"), "bits must be a whole number"},
      {WithMethod("auto-round", R"("packing_format":"auto_round:llm_compressor")"), "packing_format"},
      {WithMethod("auto-round", R"("data_type":"mx_fp")"), "data_type 'mx_fp'"},
      {WithMethod("auto-round", R"("act_bits":8)"), "act_bits '8'"},
      {WithMethod("auto-round", R"("extra_config":{"w":{"rotation_config":{"a":1}}})"), "rotation_config"},
      {WithMethod("modelopt", R"("quantized_layers":{"w":{"quant_algo":"W4A16_AWQ"}})"), "'W4A16_AWQ'"},
      {WithMethod("compressed-tensors", R"("format":"marlin-24")"), "format 'marlin-24'"},
      {WithMethod("compressed-tensors", R"("transform_config":{"config_groups":{}})"), "transform_config"},
      {WithWeights(R"("num_bits":6,"type":"float")"), "num_bits '6'"},
      {R"({"quantization":{"bits":4,"group_size":32,"mode":"fp3"}})", "mode 'fp3'"},
  };
  for (const auto& [config, words] : cases) ExpectError(LoadUnder("awq", config), {"config.json", words});
  const Sample narrow = {
      WithMethod("awq", R"("bits":4,"group_size":16)"),
      {{"w.qweight", {"I32", {32, 1}}}, {"w.scales", {"F16", {2, 8}}}, {"w.qzeros", {"I32", {2, 1}}}}};
  ExpectError(Load(narrow.config, Bytes(narrow)), {"'w.qweight'", "a scale for every 16"});
}

TEST_F(QuantizedTest, DamageGivesAnErrorThatNamesAFileOrElseReadableTensors) {
  for (const auto& [name, sample] : Samples()) {
    const std::string bytes = Bytes(sample);
    for (int round = 0; round < 100; ++round) {
      const absl::Status status = round % 2 == 0
                                      ? Load(sample.config, Damage(bytes, 400, random_))
                                      : Load(Damage(sample.config, sample.config.size(), random_), bytes);
      if (!status.ok()) ExpectError(status, {folder_.string()});
    }
  }
}

}  // namespace
}  // namespace iskra
