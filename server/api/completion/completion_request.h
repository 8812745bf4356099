// The one request that every dialect is translated into.
#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <variant>
#include <vector>

#include "server/api/json/json.h"
#include "server/settings/settings.h"

namespace iskra {

inline constexpr int kMaxChoices = 128;  // Of one request: its prompts times `n`.

// Text that the model's tokenizer has yet to see, or one token.
using TextOrToken = std::variant<std::string, int32_t>;

// Given to the model as it is: the spellings of control tokens become those tokens.
using RawPrompt = std::vector<TextOrToken>;

struct ToolChoice {
  enum class Mode : uint8_t { kAuto, kNone, kRequired };

  Mode mode = Mode::kAuto;
  std::string name;  // With kRequired: the one function to call, or empty for any.
  std::optional<std::set<std::string>> allowed;  // The prompt lists the other functions too.
};

// In the shape of OpenAI's chat API. The template checks the messages.
struct ChatInput {
  Json messages;
  Json tools;
  Json template_kwargs;
  std::string reasoning_effort;
  bool add_generation_prompt = true;
  std::optional<bool> continue_final_message;  // By default a final assistant message is continued.
  ToolChoice tool_choice;
  bool parallel_tool_calls = true;
  // What is unset or empty comes from the model's settings.
  std::optional<bool> thinking;
  std::optional<int> reasoning_budget;  // Tokens; -1 is no limit.
  std::string reasoning_format;
  Json listed_tools;  // If not null, the prompt lists only these; messages describe the rest of `tools`.

  bool offers_tools() const { return !tools.empty() && tool_choice.mode != ToolChoice::Mode::kNone; }
  const Json& prompt_tools() const { return listed_tools.is_null() ? tools : listed_tools; }
};

// At most one of the schema and the grammar is set.
struct OutputFormat {
  Json schema;
  bool strict = false;  // The schema is enforced in full, or refused.
  std::string grammar;  // GBNF.
};

struct LogitBias {
  TextOrToken target;  // Text stands for each of its tokens.
  float bias = 0;      // -infinity bans.
};

// A request finds in the caches only what was left by those with its key and its salt.
struct CacheOptions {
  bool cache_prompt = true;  // The model's settings can turn it off too.
  std::string salt;
  std::string key_digest;  // The route sets it. A server's digests all have one length.

  std::string scope() const { return key_digest + salt; }
};

// What is unset comes from the model's settings.
struct GenerationOptions {
  SamplingSettings sampling;
  std::optional<uint64_t> seed;
  std::optional<int> max_tokens;  // -1 is no limit.
  std::optional<bool> ignore_eos;
  CacheOptions cache;
  int choices = 1;  // For each prompt.
  std::vector<std::string> stop_strings;
  std::vector<int32_t> stop_tokens;
  std::vector<LogitBias> logit_bias;
  std::optional<int> top_logprobs;  // Unset asks for no logprobs at all.
  OutputFormat format;
};

struct CompletionRequest {
  std::string model;
  bool stream = false;
  std::variant<std::vector<RawPrompt>, ChatInput> input;
  GenerationOptions options;

  int total_choices() const {
    const auto* prompts = std::get_if<std::vector<RawPrompt>>(&input);
    return options.choices * (prompts == nullptr ? 1 : static_cast<int>(prompts->size()));
  }
};

}  // namespace iskra
