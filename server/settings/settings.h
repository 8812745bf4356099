// The values of all settings, after the command line, presets and environment have been merged.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/api/options.h"

namespace iskra {

// Settings of the whole process. They have no effect in a preset file.
struct ServerSettings {
  std::string host = "127.0.0.1";
  int port = 8080;  // 0 lets the system choose.
  std::string api_prefix;
  std::vector<std::string> api_keys;  // From --api-key and --api-key-file. Empty means that none is needed.
  std::vector<std::string> cors_origins;  // Other origins whose pages may call the API; "*" is all.
  std::string ssl_key_file;
  std::string ssl_cert_file;
  int timeout_seconds = 3600;  // Of reading from and writing to a client.
  int sse_ping_seconds = 30;   // -1 is never.
  bool webui = true;

  DeviceOptions device;
  int64_t memory_limit_mib = 0;       // 0 leaves only the machine's limit.
  int64_t memory_reserve_mib = -1;    // Kept free for other programs; -1 depends on the machine.
  int64_t page_cache_limit_mib = -1;  // Of loads and downloads. 0 is no limit; -1 depends on the machine.

  std::string models_preset;
  std::string models_dir;
  int models_max = 4;  // 0 is no limit.
  bool models_autoload = true;
  std::string default_model;  // Takes requests that name no model, or an unknown one.

  std::string hf_token;
  bool offline = false;

  int log_verbosity = 3;  // 1 errors, 2 warnings, 3 information, 4 and above everything.
  bool log_disabled = false;
  std::string log_file;
};

// What is unset comes from the model's own file, and then from the built-in default.
struct SamplingSettings {
  std::optional<float> temperature;
  std::optional<int> top_k;
  std::optional<float> top_p;
  std::optional<float> min_p;
  std::optional<float> repeat_penalty;
  std::optional<float> presence_penalty;
  std::optional<float> frequency_penalty;
  std::optional<int> repeat_last_n;
  std::vector<std::string> samplers;  // If not empty, the stages that it omits are off by default.

  bool operator==(const SamplingSettings&) const = default;
};

struct PromptSettings {
  std::string chat_template;         // Jinja source that replaces the model's own.
  std::string chat_template_file;    // Likewise.
  std::string chat_template_kwargs;  // The text of a JSON object, or empty.
  std::optional<bool> reasoning;     // Unset is on, as in llama-server.
  std::optional<bool> reasoning_preserve;
  std::string reasoning_format = "auto";  // Or "none", "deepseek", "deepseek-legacy".
  std::string reasoning_effort;           // Empty leaves it to the template.
  int reasoning_budget = -1;              // Tokens; -1 is no limit.
  std::string reasoning_budget_message;
  bool prefill_assistant = true;  // Whether a final assistant message is continued.

  bool operator==(const PromptSettings&) const = default;
};

struct DraftSettings {
  std::string model;
  std::string hf_repo;
  std::vector<std::string> types;  // Empty leaves it to the draft's metadata.
  int max_tokens = DraftingOptions{}.most_tokens;
  std::optional<float> simulated_acceptance;

  bool names_file() const { return !model.empty() || !hf_repo.empty(); }
  bool enabled() const {
    if (max_tokens == 0 || types == std::vector<std::string>{"none"}) return false;
    return !types.empty() || names_file() || simulated_acceptance.has_value();
  }
  bool operator==(const DraftSettings&) const = default;
};

// The nearest that there is to one of llama-server's types.
inline CacheType ServedCacheType(std::string_view asked) {
  if (asked == "f16" || asked == "bf16" || asked == "f32") return CacheType::kF16;
  return asked == "fp8" ? CacheType::kFp8 : CacheType::kInt8;
}

struct ModelSettings {
  std::string model;  // A path. It wins over hf_repo.
  std::string hf_repo;
  std::string hf_file;
  std::string mmproj;
  bool use_mmproj = true;
  DraftSettings draft;

  std::vector<std::string> aliases;
  std::vector<std::string> tags;
  bool load_on_startup = false;
  bool dedup_cache_models = false;
  int stop_timeout_seconds = 10;
  int sleep_idle_seconds = -1;  // -1 is never.
  bool metrics = false;

  int context = 0;         // 0 is the model's own.
  int cache_ram_mib = -1;  // Of cache beyond one context; -1 depends on the budget.
  int parallel = 0;        // 0 is the engine's choice.
  int chunk_tokens = 0;    // 0 is the device's choice.
  std::string cache_type_k = "f16";
  std::string cache_type_v = "f16";
  bool embeddings = false;  // Also of a model that declares no pooling.
  std::string pooling;      // "last", "none", or empty for the model's own.

  // Defaults of a request.
  SamplingSettings sampling;
  std::optional<uint64_t> seed;  // Unset is a new random seed for each request.
  int n_predict = -1;            // -1 is no limit.
  bool ignore_eos = false;
  bool cache_prompt = true;
  PromptSettings prompt;
  std::string grammar;      // GBNF. At most one of these two is set.
  std::string json_schema;  // The text of a JSON object.
  int embedding_norm = 2;   // As llama-server's embd_normalize.

  CacheTypes cache_types() const { return {ServedCacheType(cache_type_k), ServedCacheType(cache_type_v)}; }
  bool operator==(const ModelSettings&) const = default;
};

struct Settings {
  ServerSettings server;
  ModelSettings model;
};

}  // namespace iskra
