#include "server/api/completion/option_fields.h"

#include <algorithm>
#include <limits>
#include <string_view>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "engine/api/request.h"
#include "server/api/completion/format_fields.h"

namespace iskra {
namespace {

constexpr size_t kMaxStopStrings = 256;
constexpr size_t kMaxStopBytes = 4096;
constexpr size_t kMaxStopTokens = 256;
constexpr size_t kMaxSaltBytes = 1024;
constexpr double kMaxBias = 1e9;

// Each with the values at which it does nothing.
constexpr std::string_view kUnsupportedFields = R"({
  "adaptive_target": [-1], "allowed_token_ids": [], "audio": [], "bad_words": [[]], "dry_multiplier": [0],
  "dynatemp_range": [0], "echo": [false], "function_call": ["none", "auto"], "functions": [[]],
  "guided_choice": [], "guided_grammar": [], "guided_json": [], "guided_regex": [], "image_data": [[]],
  "include_stop_str_in_output": [false], "lora": [[]], "min_keep": [0, 1], "min_tokens": [0],
  "mirostat": [0], "modalities": [["text"]], "n_indent": [0], "post_sampling_probs": [false],
  "prompt_logprobs": [], "skip_special_tokens": [true], "structured_outputs": [], "suffix": [""], "t_max_predict_ms": [-1, 0],
  "tfs_z": [1], "top_a": [0], "top_n_sigma": [-1, 0],
  "truncate_prompt_tokens": [], "typ_p": [1], "typical_p": [1], "use_beam_search": [false],
  "web_search_options": [], "xtc_probability": [0]
})";

void RefuseUnsupported(RequestFields& fields) {
  static const Json kNeutralValues = *ParseJsonObject(kUnsupportedFields);
  for (const auto& [name, neutral] : kNeutralValues.items()) {
    const Json* value = fields.Find(name);
    if (value == nullptr || std::find(neutral.begin(), neutral.end(), *value) != neutral.end()) continue;
    fields.Fail(name, absl::StrCat("is not supported; leave it out",
                                   neutral.empty() ? "" : " or set it to " + Serialize(neutral.front())));
  }
}

// Stages that we lack may stand anywhere, because their own fields must be neutral.
void RefuseSamplerOrder(RequestFields& fields) {
  const std::vector<std::string> ours = {"penalties", "top_k", "top_p", "min_p", "temperature"};
  const Json samplers = fields.TakeArray("samplers");
  std::vector<std::string> asked;
  for (const Json& name : samplers) {
    if (name.is_string() && std::ranges::count(ours, name.get<std::string>()) > 0) asked.push_back(name);
  }
  if (!samplers.is_null() && asked != ours) {
    fields.Fail("samplers", absl::StrCat("is supported only in the order ", absl::StrJoin(ours, ", ")));
  }
}

SamplingSettings ReadSampling(RequestFields& fields) {
  const char* repeat_penalty =
      fields.Find("repeat_penalty") != nullptr ? "repeat_penalty" : "repetition_penalty";
  return {.temperature = fields.Number("temperature", 0, 1000),
          .top_k = fields.Integer("top_k", -1),
          .top_p = fields.Number("top_p", 0, 1),
          .min_p = fields.Number("min_p", 0, 1),
          .repeat_penalty = fields.Number(repeat_penalty, 0.001, 1000),
          .presence_penalty = fields.Number("presence_penalty", -1000, 1000),
          .frequency_penalty = fields.Number("frequency_penalty", -1000, 1000),
          .repeat_last_n = fields.Integer("repeat_last_n", -1)};
}

std::optional<uint64_t> ReadSeed(RequestFields& fields) {
  const Json* seed = fields.Find("seed");
  if (seed == nullptr) return std::nullopt;
  if (!seed->is_number_integer()) return fields.Integer("seed", 0);
  // llama-server's two spellings of "random".
  const auto bits = seed->get<uint64_t>();
  if (bits == std::numeric_limits<uint64_t>::max() || bits == std::numeric_limits<uint32_t>::max())
    return std::nullopt;
  return bits;
}

std::optional<int> ReadMaxTokens(RequestFields& fields) {
  std::optional<int> result;
  for (const char* name : {"max_tokens", "max_completion_tokens", "n_predict"}) {
    if (const std::optional<int> value = fields.Integer(name, -1)) result = value;
  }
  return result;
}

std::optional<LogitBias> AsLogitBias(std::optional<TextOrToken> target, const Json& bias) {
  if (!target) return std::nullopt;
  if (bias == false)
    return LogitBias{.target = *std::move(target), .bias = -std::numeric_limits<float>::infinity()};
  if (!bias.is_number()) return std::nullopt;
  return LogitBias{.target = *std::move(target),
                   .bias = static_cast<float>(std::clamp(bias.get<double>(), -kMaxBias, kMaxBias))};
}

// OpenAI's {"ID": BIAS} or llama-server's [[ID, BIAS]]. Text may stand for an id, and false for a ban.
std::vector<LogitBias> ReadLogitBias(RequestFields& fields) {
  const Json* entries = fields.Find("logit_bias");
  if (entries == nullptr) return {};
  std::vector<LogitBias> biases;
  for (auto entry = entries->begin(); entry != entries->end(); ++entry) {
    std::optional<LogitBias> bias;
    if (entries->is_object()) {
      int32_t id = 0;
      bias = AsLogitBias(absl::SimpleAtoi(entry.key(), &id) ? TextOrToken(id) : TextOrToken(entry.key()),
                         *entry);
    } else if (entry->is_array() && entry->size() == 2) {
      bias = AsLogitBias(AsTextOrToken(entry->front()), entry->back());
    }
    if (!bias) {
      fields.Fail("logit_bias", R"(must map token ids to numbers, as in {"15043": -2.5} or [[15043, -2.5]])");
      break;
    }
    biases.push_back(*std::move(bias));
  }
  return biases;
}

}  // namespace

std::vector<std::string> ReadStopStrings(RequestFields& fields, std::string_view name) {
  const Json* stop = fields.Find(name);
  if (stop == nullptr) return {};
  const auto is_stop = [](const Json& text) {
    return text.is_string() && text.get_ref<const std::string&>().size() <= kMaxStopBytes;
  };
  if (is_stop(*stop)) return {stop->get<std::string>()};
  if (stop->is_array() && stop->size() <= kMaxStopStrings &&
      std::all_of(stop->begin(), stop->end(), is_stop)) {
    return stop->get<std::vector<std::string>>();
  }
  fields.Fail(name, absl::StrCat("must be a string or a list of at most ", kMaxStopStrings,
                                 " strings, each of at most ", kMaxStopBytes, " bytes"));
  return {};
}

// An empty salt is refused, because it is more likely a lost value than a wish to share.
CacheOptions ReadCacheOptions(RequestFields& fields) {
  const std::optional<std::string> salt = fields.String("cache_salt");
  if (salt && (salt->empty() || salt->size() > kMaxSaltBytes))
    fields.Fail("cache_salt", absl::StrCat("must have 1 to ", kMaxSaltBytes, " bytes"));
  return {.cache_prompt = fields.Bool("cache_prompt").value_or(true), .salt = salt.value_or("")};
}

GenerationOptions ReadGenerationOptions(RequestFields& fields) {
  RefuseUnsupported(fields);
  RefuseSamplerOrder(fields);
  const int n_probs = fields.Integer("n_probs", 0, kMaxTopLogprobs).value_or(0);
  return {.sampling = ReadSampling(fields),
          .seed = ReadSeed(fields),
          .max_tokens = ReadMaxTokens(fields),
          .ignore_eos = fields.Bool("ignore_eos"),
          .cache = ReadCacheOptions(fields),
          .choices = fields.Integer(fields.Find("n") != nullptr ? "n" : "n_cmpl", 1, kMaxChoices).value_or(1),
          .stop_strings = ReadStopStrings(fields, "stop"),
          .stop_tokens = fields.TokenIds("stop_token_ids", kMaxStopTokens),
          .logit_bias = ReadLogitBias(fields),
          .top_logprobs = n_probs > 0 ? std::optional(n_probs) : std::nullopt,
          .format = ReadOutputFormat(fields)};
}

std::optional<TextOrToken> AsTextOrToken(const Json& value) {
  if (value.is_string()) return value.get<std::string>();
  return AsTokenId(value);
}

}  // namespace iskra
