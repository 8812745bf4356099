#include "loader/quantized/settings.h"

#include <algorithm>
#include <initializer_list>
#include <string_view>

#include "base/status_macros.h"
#include "loader/files/json_field.h"

namespace iskra {
namespace {

constexpr int kLargestGroup = 1 << 24;

absl::Status RefuseUnlessAmong(const JsonField& field, std::initializer_list<std::string_view> known) {
  const bool fine = !field.present() || std::ranges::any_of(known, [&](auto text) { return field.Is(text); });
  return fine ? absl::OkStatus() : field.Unsupported();
}

absl::Status RefuseUnlessEmpty(const JsonField& field) {
  return field.size() == 0 ? absl::OkStatus() : field.Unsupported();
}

absl::Status RefuseFlag(const JsonField& field, bool neutral) {
  ASSIGN_OR_RETURN(const bool flag, field.Flag(neutral));
  return flag == neutral ? absl::OkStatus() : field.Unsupported();
}

// Absent and -1 stand for all columns.
absl::StatusOr<int> ReadGroup(const JsonField& field) {
  if (!field.present()) return 0;
  ASSIGN_OR_RETURN(const int group, field.Integer(-1, kLargestGroup));
  return std::max(group, 0);
}

absl::StatusOr<QuantizationScheme> ReadBitsAndGroup(const JsonField& fields) {
  ASSIGN_OR_RETURN(const int bits, fields["bits"].Integer(1, 8));
  ASSIGN_OR_RETURN(const int group, ReadGroup(fields["group_size"]));
  return QuantizationScheme{.bits = bits, .group = group};
}

absl::Status ReadBlock(const JsonField& field, QuantizationScheme& scheme) {
  if (field.present() && field.size() != 2) return field.Error("must be a list of two sizes");
  int* next = &scheme.block_rows;
  return field.ForItems([&](const JsonField& size) -> absl::Status {
    ASSIGN_OR_RETURN(*next, size.Integer(1, kLargestGroup));
    next = &scheme.group;
    return absl::OkStatus();
  });
}

absl::StatusOr<QuantizationSettings> ReadFp8Settings(const JsonField& fields) {
  RETURN_IF_ERROR(RefuseUnlessAmong(fields["fmt"], {"e4m3"}));
  QuantizationScheme scheme = {.integer = false, .bits = 8};
  RETURN_IF_ERROR(ReadBlock(fields["weight_block_size"], scheme));
  return QuantizationSettings{QuantizationMethod::kFp8, {scheme}};
}

absl::Status RefuseOtherCompression(const JsonField& format) {
  return RefuseUnlessAmong(
      format, {"dense", "mixed-precision", "naive-quantized", "int-quantized", "float-quantized",
               "pack-quantized", "nvfp4-pack-quantized", "mxfp4-pack-quantized", "mxfp8-quantized"});
}

absl::StatusOr<QuantizationScheme> ReadCompressedScheme(const JsonField& weights) {
  RETURN_IF_ERROR(RefuseUnlessAmong(weights["type"], {"int", "float"}));
  QuantizationScheme scheme = {.integer = !weights["type"].Is("float")};
  ASSIGN_OR_RETURN(scheme.bits, weights["num_bits"].Integer(1, 8));
  if (!scheme.integer && scheme.bits != 4 && scheme.bits != 8) return weights["num_bits"].Unsupported();
  ASSIGN_OR_RETURN(scheme.group, ReadGroup(weights["group_size"]));
  RETURN_IF_ERROR(ReadBlock(weights["block_structure"], scheme));
  ASSIGN_OR_RETURN(scheme.symmetric, weights["symmetric"].Flag(true));
  if (!scheme.integer && !scheme.symmetric) return weights["symmetric"].Unsupported();
  const JsonField order = weights["actorder"];
  scheme.ordered = order.Is("group") || order.Is("dynamic") || order.Flag(false).value_or(false);
  return scheme;
}

absl::StatusOr<QuantizationSettings> ReadCompressedSettings(const JsonField& fields) {
  RETURN_IF_ERROR(RefuseOtherCompression(fields["format"]));
  RETURN_IF_ERROR(RefuseUnlessAmong(fields["sparsity_config"]["format"], {"dense"}));
  RETURN_IF_ERROR(RefuseUnlessEmpty(fields["moe_sparsity_config"]));
  RETURN_IF_ERROR(RefuseUnlessEmpty(fields["transform_config"]));
  QuantizationSettings settings = {QuantizationMethod::kCompressedTensors};
  RETURN_IF_ERROR(
      fields["config_groups"].ForMembers([&](std::string_view, const JsonField& group) -> absl::Status {
        RETURN_IF_ERROR(RefuseOtherCompression(group["format"]));
        if (!group["weights"].present()) return absl::OkStatus();
        ASSIGN_OR_RETURN(settings.schemes.emplace_back(), ReadCompressedScheme(group["weights"]));
        return absl::OkStatus();
      }));
  return settings;
}

absl::StatusOr<QuantizationSettings> ReadModelOptSettings(const JsonField& fields) {
  const auto check = [](std::string_view /*module*/, const JsonField& layer) {
    return RefuseUnlessAmong(
        layer["quant_algo"],
        {"MIXED_PRECISION", "FP8", "FP8_PER_CHANNEL_PER_TOKEN", "FP8_PB_WO", "MXFP8", "MXFP4", "W4A16_MXFP4",
         "W4A8_MXFP4_FP8", "NVFP4", "W4A16_NVFP4", "NVFP4_AWQ", "W8A16", "W8A8_SQ_PER_CHANNEL"});
  };
  RETURN_IF_ERROR(check("", fields));
  RETURN_IF_ERROR(fields["quantized_layers"].ForMembers(check));
  return QuantizationSettings{QuantizationMethod::kModelOpt,
                              {{.bits = 8, .symmetric = true},
                               {.integer = false, .bits = 8, .group = 32},
                               {.integer = false, .bits = 8, .block_rows = 128, .group = 128}}};
}

absl::StatusOr<QuantizationSettings> ReadGptqSettings(const JsonField& fields) {
  const JsonField format = fields[fields["checkpoint_format"].present() ? "checkpoint_format" : "format"];
  RETURN_IF_ERROR(RefuseUnlessAmong(fields["quant_method"], {"gptq"}));
  RETURN_IF_ERROR(RefuseUnlessAmong(format, {"gptq", "gptq_v2"}));
  RETURN_IF_ERROR(RefuseFlag(fields["is_marlin_format"], false));
  RETURN_IF_ERROR(RefuseUnlessEmpty(fields["rotation"]));
  ASSIGN_OR_RETURN(QuantizationScheme scheme, ReadBitsAndGroup(fields));
  ASSIGN_OR_RETURN(scheme.ordered, fields["desc_act"].Flag(false));
  ASSIGN_OR_RETURN(scheme.symmetric, fields["sym"].Flag(false));
  if (fields["dynamic"].size() > 0) scheme.symmetric = false;  // It overrides settings layer by layer.
  return QuantizationSettings{QuantizationMethod::kGptq, {scheme}, {}, !format.Is("gptq_v2")};
}

absl::StatusOr<QuantizationSettings> ReadAwqSettings(const JsonField& fields) {
  for (const char* key : {"version", "format", "checkpoint_format"}) {
    RETURN_IF_ERROR(RefuseUnlessAmong(fields[key], {"gemm", "GEMM"}));
  }
  if (fields["backend"].Is("llm-awq")) return fields["backend"].Unsupported();
  RETURN_IF_ERROR(RefuseFlag(fields["zero_point"], true));
  RETURN_IF_ERROR(RefuseUnlessEmpty(fields["rotation"]));
  ASSIGN_OR_RETURN(const QuantizationScheme scheme, ReadBitsAndGroup(fields));
  if (scheme.bits != 4) return fields["bits"].Unsupported();
  return QuantizationSettings{QuantizationMethod::kAwq, {scheme}};
}

// `fields` are the settings themselves, or those of some layers, which name only what differs from `usual`.
absl::StatusOr<QuantizationScheme> ReadAutoRoundScheme(const JsonField& fields, QuantizationScheme usual) {
  for (const char* key : {"rotation_config", "spinquant_config", "hadamard_config"})
    RETURN_IF_ERROR(RefuseUnlessEmpty(fields[key]));
  if (fields["act_bits"].Integer(1, 15).ok()) return fields["act_bits"].Unsupported();
  if (fields["bits"].Integer(16, 64).ok()) return usual;  // These layers stay as they were.
  if (!fields["data_type"].Text().value_or("int").contains("int")) return fields["data_type"].Unsupported();
  if (fields["group_size"].present()) {
    ASSIGN_OR_RETURN(usual.group, ReadGroup(fields["group_size"]));
  }
  ASSIGN_OR_RETURN(usual.symmetric, fields["sym"].Flag(usual.symmetric));
  return usual;
}

// GPTQ's or AWQ's tensors. The keys of `extra_config` may be patterns, so a layer's tensors tell its scheme.
absl::StatusOr<QuantizationSettings> ReadAutoRoundSettings(const JsonField& fields) {
  const JsonField packing = fields[fields["packing_format"].present() ? "packing_format" : "backend"];
  QuantizationSettings settings = {.method = QuantizationMethod::kGptq, .any_width = true};
  if (packing.Is("auto_round:auto_awq") || packing.Is("auto_round:awq")) {
    settings.method = QuantizationMethod::kAwq;
    if (!fields["bits"].Integer(4, 4).ok()) return fields["bits"].Unsupported();
  } else if (!packing.Is("auto_round") && !packing.Is("auto_round:gptqmodel")) {
    RETURN_IF_ERROR(RefuseUnlessAmong(
        packing, {"auto", "auto_round:auto_gptq", "auto_round:gptq", "auto_round:gptq:exllamav2"}));
    settings.zeros_less_one = true;
  }
  ASSIGN_OR_RETURN(const QuantizationScheme usual,
                   ReadAutoRoundScheme(fields, {.group = 128, .symmetric = true}));
  settings.schemes = {usual};
  RETURN_IF_ERROR(
      fields["extra_config"].ForMembers([&](std::string_view, const JsonField& own) -> absl::Status {
        ASSIGN_OR_RETURN(const QuantizationScheme scheme, ReadAutoRoundScheme(own, usual));
        settings.schemes[0].symmetric &= scheme.symmetric;
        if (!std::ranges::contains(settings.schemes, scheme.group, &QuantizationScheme::group))
          settings.schemes.push_back(scheme);
        return absl::OkStatus();
      }));
  return settings;
}

absl::StatusOr<QuantizationScheme> ReadMlxScheme(const JsonField& fields) {
  RETURN_IF_ERROR(RefuseUnlessAmong(fields["mode"], {"affine", "mxfp4", "mxfp8", "nvfp4"}));
  ASSIGN_OR_RETURN(QuantizationScheme scheme, ReadBitsAndGroup(fields));
  if (scheme.group == 0) return fields["group_size"].Unsupported();
  scheme.integer = !fields["mode"].present() || fields["mode"].Is("affine");
  if (scheme.integer) return scheme;
  if (scheme.bits != (fields["mode"].Is("mxfp8") ? 8 : 4)) return fields["bits"].Unsupported();
  if (scheme.group != (fields["mode"].Is("nvfp4") ? 16 : 32)) return fields["group_size"].Unsupported();
  return scheme;
}

absl::StatusOr<QuantizationSettings> ReadMlxSettings(const JsonField& fields) {
  ASSIGN_OR_RETURN(const QuantizationScheme usual, ReadMlxScheme(fields));
  QuantizationSettings settings = {QuantizationMethod::kMlx, {usual}};
  RETURN_IF_ERROR(fields.ForMembers([&](std::string_view module, const JsonField& own) -> absl::Status {
    if (!own.is_object()) return absl::OkStatus();
    ASSIGN_OR_RETURN(settings.by_module[std::string(module)], ReadMlxScheme(own));
    return absl::OkStatus();
  }));
  return settings;
}

JsonField SettingsInConfig(const JsonField& config) {
  for (const JsonField& fields : {config["quantization_config"], config["compression_config"]}) {
    if (fields.present()) return fields;
  }
  return config["text_config"]["quantization_config"];
}

}  // namespace

absl::StatusOr<QuantizationSettings> ReadQuantizationSettings(const std::filesystem::path& folder) {
  ASSIGN_OR_RETURN(const JsonField config, JsonField::Read(folder / "config.json"));
  if (config["quantization"].present()) return ReadMlxSettings(config["quantization"]);
  const JsonField fields = SettingsInConfig(config);
  const JsonField method = fields["quant_method"];
  if (method.Is("fp8")) return ReadFp8Settings(fields);
  if (method.Is("mxfp4")) return QuantizationSettings{QuantizationMethod::kMxfp4};
  if (method.Is("compressed-tensors")) return ReadCompressedSettings(fields);
  if (method.Is("gptq")) return ReadGptqSettings(fields);
  if (method.Is("awq")) return ReadAwqSettings(fields);
  if (method.Is("auto-round") || method.Is("intel/auto-round")) return ReadAutoRoundSettings(fields);
  RETURN_IF_ERROR(RefuseUnlessAmong(method, {"modelopt"}));

  ASSIGN_OR_RETURN(const JsonField modelopt, JsonField::ReadIfPresent(folder / "hf_quant_config.json"));
  if (modelopt.present()) return ReadModelOptSettings(modelopt["quantization"]);
  if (method.present() || fields["quant_algo"].present()) return ReadModelOptSettings(fields);
  ASSIGN_OR_RETURN(const JsonField gptq, JsonField::ReadIfPresent(folder / "quantize_config.json"));
  if (gptq.present()) return ReadGptqSettings(gptq);
  if (fields.size() > 0) return method.Unsupported();
  return QuantizationSettings();
}

}  // namespace iskra
