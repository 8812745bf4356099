#include "server/api/completion/completion.h"

#include <algorithm>
#include <functional>
#include <limits>
#include <map>
#include <random>
#include <utility>

#include "absl/strings/escaping.h"
#include "base/status_macros.h"
#include "server/api/completion/prompt.h"
#include "server/api/completion/reply_plan.h"
#include "spdlog/spdlog.h"

namespace iskra {
namespace {

constexpr float kBan = -std::numeric_limits<float>::infinity();
// Below this, dividing by the temperature may overflow, and the result is greedy anyway.
constexpr float kMinTemperature = 1e-6F;

uint64_t RandomSeed() {
  std::random_device device;
  return std::uniform_int_distribution<uint64_t>()(device);
}

SamplingParams ResolveSampling(const GenerationOptions& options, const ModelProfile& model) {
  const SamplingSettings& asked = options.sampling;
  SamplingParams params = model.sampling;
  params.temperature = asked.temperature.value_or(params.temperature);
  if (params.temperature < kMinTemperature) params.temperature = 0;
  params.top_k = std::max(asked.top_k.value_or(params.top_k), 0);
  params.top_p = asked.top_p.value_or(params.top_p);
  params.min_p = asked.min_p.value_or(params.min_p);
  params.repeat_penalty = asked.repeat_penalty.value_or(params.repeat_penalty);
  params.presence_penalty = asked.presence_penalty.value_or(params.presence_penalty);
  params.frequency_penalty = asked.frequency_penalty.value_or(params.frequency_penalty);
  params.repeat_last_n = asked.repeat_last_n.value_or(params.repeat_last_n);
  const std::optional<uint64_t> seed = options.seed ? options.seed : model.settings.seed;
  params.seed = seed ? *seed : RandomSeed();
  params.logprobs = options.top_logprobs.has_value();
  params.top_logprobs = options.top_logprobs.value_or(0);
  return params;
}

// One entry for each token. As in llama-server, ignore_eos bans the tokens that end a generation, but
// not under a grammar, which needs them.
absl::StatusOr<std::vector<std::pair<int32_t, float>>> ResolveBias(const GenerationOptions& options,
                                                                   const ModelProfile& model,
                                                                   bool has_grammar) {
  const Tokenizer& tokenizer = *model.tokenizer;
  std::map<int32_t, float> biases(model.sampling.logit_bias.begin(), model.sampling.logit_bias.end());
  for (const LogitBias& entry : options.logit_bias) {
    ASSIGN_OR_RETURN(const std::vector<int32_t> tokens,
                     Tokenize({entry.target}, tokenizer, {.parse_special = true}, "logit_bias"));
    for (const int32_t token : tokens) biases[token] += entry.bias;
  }
  if (!has_grammar && options.ignore_eos.value_or(model.settings.ignore_eos)) {
    for (const int32_t token : tokenizer.end_tokens()) biases[token] = kBan;
  }
  if (std::ranges::count(biases, kBan, [](const auto& entry) { return entry.second; }) == tokenizer.size()) {
    return absl::InvalidArgumentError("logit_bias bans every token");
  }
  return std::vector<std::pair<int32_t, float>>(biases.begin(), biases.end());
}

absl::StatusOr<std::vector<int32_t>> ResolveStopTokens(const GenerationOptions& options,
                                                       const Tokenizer& tokenizer) {
  RETURN_IF_ERROR(CheckTokens(options.stop_tokens, tokenizer, "stop_token_ids"));
  std::vector<int32_t> tokens = tokenizer.end_tokens();
  tokens.insert(tokens.end(), options.stop_tokens.begin(), options.stop_tokens.end());
  // Control tokens add nothing to the text, so a stop string that spells one would never match.
  for (const std::string& stop : options.stop_strings) {
    const std::vector<int32_t> spelled = tokenizer.Encode(stop, {.parse_special = true});
    if (spelled.size() == 1 && tokenizer.IsControl(spelled[0]) && tokenizer.TokenBytes(spelled[0]) == stop) {
      tokens.push_back(spelled[0]);
    }
  }
  return tokens;
}

// All but the prompt.
absl::StatusOr<GenerationRequest> ResolveOptions(const GenerationOptions& options, const ModelProfile& model,
                                                 const ReplyPlan& plan) {
  GenerationRequest request = NewEngineRequest(options.cache, model.settings);
  request.sampling = ResolveSampling(options, model);
  request.choices = options.choices;
  const bool has_grammar = plan.constraint && plan.constraint->grammar && !plan.constraint->is_free_text;
  ASSIGN_OR_RETURN(request.sampling.logit_bias, ResolveBias(options, model, has_grammar));
  ASSIGN_OR_RETURN(request.stop_tokens, ResolveStopTokens(options, *model.tokenizer));
  if (const int limit = options.max_tokens.value_or(model.settings.n_predict); limit >= 0)
    request.max_tokens = limit;
  if (plan.constraint) request.make_constraint = std::bind_front(NewReplyConstraint, plan.constraint);
  return request;
}

}  // namespace

GenerationRequest NewEngineRequest(const CacheOptions& cache, const ModelSettings& settings) {
  return {.cache_prompt = cache.cache_prompt && settings.cache_prompt, .cache_scope = cache.scope()};
}

absl::Status CheckWanted(const HttpClient& client, const ServedModel& model) {
  RETURN_IF_ERROR(client.Check());
  return model.revoked ? absl::UnavailableError("the model has been unloaded") : absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<Completion>> Completion::Start(const CompletionRequest& request,
                                                              ModelLease model, const HttpClient& client) {
  if (!model->purpose.generates)
    return absl::InvalidArgumentError(
        "this is an embedding model, which cannot generate text; use /v1/embeddings");
  ASSIGN_OR_RETURN(ModelInput input, TokenizeInput(request, *model));
  const WorkBudget budget{.check = [&] { return CheckWanted(client, *model); }};
  ASSIGN_OR_RETURN(const ReplyPlan plan, PlanReply(request, input, *model, budget));
  ASSIGN_OR_RETURN(const GenerationRequest common, ResolveOptions(request.options, *model, plan));
  Engine& engine = *model->engine;
  auto completion = std::make_unique<Completion>(std::move(model), request.options.stop_strings, plan.parser);
  completion->checker_ = plan.checker;
  for (std::vector<int32_t>& prompt : input.prompts) {
    GenerationRequest generation = common;
    generation.prompt = std::move(prompt);
    RETURN_IF_ERROR(completion->reply_.Submit(engine, std::move(generation)));
  }
  return completion;
}

absl::Status Completion::Read(const HttpClient& client, std::vector<ReplyEvent>& events) {
  absl::Status status = CheckWanted(client, *model_);
  const size_t before = events.size();
  if (status.ok()) status = reply_.Read(kClientCheckInterval, events);
  if (status.ok() && checker_) {
    status = checker_->Read(std::span(events).subspan(before));
    if (!status.ok()) events.resize(before);
  }
  if (!status.ok() || reply_.done()) Log(status);
  return status;
}

Completion::~Completion() {
  if (!logged_ && reply_.choices() > 0) Log(absl::CancelledError("the response has been closed"));
}

void Completion::Log(const absl::Status& outcome) {
  logged_ = true;
  const Usage& usage = reply_.usage();
  const std::string model = absl::Utf8SafeCEscape(model_->id);
  if (outcome.ok()) {
    spdlog::info("{}: {} prompt tokens ({} cached) in {:.0f} ms, {} generated in {:.0f} ms", model,
                 usage.prompt_tokens, usage.cached_tokens, 1e3 * usage.prompt_seconds,
                 usage.completion_tokens, 1e3 * usage.generation_seconds);
  } else if (absl::IsCancelled(outcome)) {
    spdlog::info("{}: a reply to {} prompt tokens was cancelled: {}", model, usage.prompt_tokens,
                 outcome.message());
  } else {
    spdlog::warn("{}: a reply ended early: {}", model, absl::Utf8SafeCEscape(outcome.message()));
  }
}

}  // namespace iskra
