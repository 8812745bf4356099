// Every setting, declared once. The names are llama-server's, except those whose variable starts with ISKRA_.
#include <vector>

#include "absl/base/no_destructor.h"
#include "server/settings/option.h"
#include "server/settings/sampling_defaults.h"
#include "server/settings/special_values.h"
#include "server/settings/values.h"

#define FIELD(member) std::function(+[](Settings& settings) -> auto& { return settings.member; })

namespace iskra {
namespace {

constexpr std::string_view kCacheTypes = "f32 f16 bf16 fp8 q8_0 q5_1 q5_0 q4_1 q4_0 iq4_nl";

Option Refused(std::string_view flags, std::string_view variables, std::string_view value,
               std::string_view neutral = "") {
  return {flags, variables, value, "", RefusedUnless(neutral)};
}

std::vector<Option> ModelOptions() {
  return {
      {"--model -m", "LLAMA_ARG_MODEL", "PATH", "A GGUF file or a safetensors folder.",
       Text(FIELD(model.model))},
      {"--hf-repo -hf -hfr", "LLAMA_ARG_HF_REPO", "ORG/REPO[:QUANT]",
       "A model on Hugging Face, downloaded if needed.", Text(FIELD(model.hf_repo))},
      {"--hf-file -hff", "LLAMA_ARG_HF_FILE", "FILE", "The file of --hf-repo; it overrides the quant.",
       Text(FIELD(model.hf_file))},
      {"--alias -a", "LLAMA_ARG_ALIAS", "NAME,...", "Further names of the model.",
       List(FIELD(model.aliases))},
      {"--tags", "LLAMA_ARG_TAGS", "TAG,...", "Shown in the list of models.", List(FIELD(model.tags))},
      {"--ctx-size -c", "LLAMA_ARG_CTX_SIZE", "N", "The most tokens in one request (0: the model's own).",
       Integer(FIELD(model.context), 0)},
      {"--cache-ram -cram", "LLAMA_ARG_CACHE_RAM", "MIB",
       "Room in the cache beyond one context (-1: by what is free).",
       Integer(FIELD(model.cache_ram_mib), -1)},
      {"--parallel -np", "LLAMA_ARG_N_PARALLEL", "N",
       "Requests that run at once, each with the full context (-1: the engine's choice).",
       Integer(FIELD(model.parallel), -1, 4096)},
      {"--ubatch-size -ub", "LLAMA_ARG_UBATCH", "N",
       "The most prompt tokens in one step (0: the device's choice).",
       Integer(FIELD(model.chunk_tokens), 0, 1 << 16)},
      {"--cache-type-k -ctk", "LLAMA_ARG_CACHE_TYPE_K", "TYPE",
       "Cached keys: f16, fp8 or q8_0; other types get the nearest, with a notice (f16).",
       Choice(FIELD(model.cache_type_k), kCacheTypes)},
      {"--cache-type-v -ctv", "LLAMA_ARG_CACHE_TYPE_V", "TYPE", "Likewise the values.",
       Choice(FIELD(model.cache_type_v), kCacheTypes)},
      {"--embeddings --embedding", "LLAMA_ARG_EMBEDDINGS", "",
       "Serve embeddings, even if the model declares no pooling.", Switch(FIELD(model.embeddings))},
      {"--pooling", "LLAMA_ARG_POOLING", "last|none", "Replaces the model's own; none turns embeddings off.",
       SetPooling},
      {"--embd-normalize", "", "N", "Embeddings get a p-norm of 1; 0 scales to 16 bits, -1 not at all (2).",
       Integer(FIELD(model.embedding_norm), -1)},
      {"--cache-prompt", "LLAMA_ARG_CACHE_PROMPT", "", "Keep and reuse prefixes; off, no request can (on).",
       Switch(FIELD(model.cache_prompt))},
      {"--mmproj -mm", "LLAMA_ARG_MMPROJ", "PATH", "Accepted with a notice: models serve text only.",
       Text(FIELD(model.mmproj))},
      {"--mmproj-auto !--no-mmproj", "LLAMA_ARG_MMPROJ_AUTO", "",
       "Off leaves out the projector and its notice.", Switch(FIELD(model.use_mmproj))},
      {"--sleep-idle-seconds", "LLAMA_ARG_SLEEP_IDLE_SECONDS", "N",
       "Free the model's memory after this long without a request (-1: never).",
       Integer(FIELD(model.sleep_idle_seconds), -1)},
      {"--metrics", "LLAMA_ARG_ENDPOINT_METRICS", "", "Serve /metrics.", Switch(FIELD(model.metrics))},
      {"--load-on-startup", "", "", "Router: load the model at the start.",
       Switch(FIELD(model.load_on_startup))},
      {"--stop-timeout", "", "N", "Router: seconds that requests may go on after /models/unload (10).",
       Integer(FIELD(model.stop_timeout_seconds), 0)},
      {"--dedup-cache-models", "", "", "Router: hide cached models that this preset serves.",
       Switch(FIELD(model.dedup_cache_models))},
  };
}

std::vector<Option> SamplingOptions() {
  return {
      {"--temp --temperature", "LLAMA_ARG_TEMPERATURE", "X", "Temperature; 0 is greedy (0.8).",
       Number(FIELD(model.sampling.temperature), 0, 100)},
      {"--top-k", "LLAMA_ARG_TOP_K", "N", "Keep the N likeliest tokens; 0 is off (40).",
       Integer(FIELD(model.sampling.top_k), -1)},
      {"--top-p", "LLAMA_ARG_TOP_P", "X", "Keep the likeliest tokens that add up to X; 1 is off (0.95).",
       Number(FIELD(model.sampling.top_p), 0, 1)},
      {"--min-p", "LLAMA_ARG_MIN_P", "X", "Drop tokens below X times the likeliest; 0 is off (0.05).",
       Number(FIELD(model.sampling.min_p), 0, 1)},
      {"--repeat-penalty", "LLAMA_ARG_REPEAT_PENALTY", "X", "1 is off (1).",
       Number(FIELD(model.sampling.repeat_penalty), 0.01F, 100)},
      {"--presence-penalty", "LLAMA_ARG_PRESENCE_PENALTY", "X", "0 is off (0).",
       Number(FIELD(model.sampling.presence_penalty), -100, 100)},
      {"--frequency-penalty", "LLAMA_ARG_FREQUENCY_PENALTY", "X", "0 is off (0).",
       Number(FIELD(model.sampling.frequency_penalty), -100, 100)},
      {"--repeat-last-n", "", "N", "Tokens that the penalties look back on; -1 is all (64).",
       Integer(FIELD(model.sampling.repeat_last_n), -1)},
      {"--samplers", "", "NAME;...", "Stages in use, in this order: penalties;top_k;top_p;min_p;temperature.",
       Parsed(FIELD(model.sampling.samplers), ParseSamplers)},
      {"--seed -s", "", "N", "-1 is a new seed for each request (-1).", SetSeed},
      {"--n-predict --predict -n", "LLAMA_ARG_N_PREDICT", "N", "The most tokens in a reply (-1: no limit).",
       Integer(FIELD(model.n_predict), -2)},
      {"--ignore-eos", "", "", "Go on past the end of the reply.", Switch(FIELD(model.ignore_eos))},
      {"--grammar", "", "GBNF", "Replies follow this grammar.", SetGrammar},
      {"--grammar-file", "", "PATH", "Likewise, from a file.", FromFile(SetGrammar)},
      {"--json-schema -j", "", "JSON", "Replies follow this schema.", SetJsonSchema},
      {"--json-schema-file -jf", "", "PATH", "Likewise, from a file.", FromFile(SetJsonSchema)},
  };
}

std::vector<Option> PromptOptions() {
  return {
      {"--chat-template", "LLAMA_ARG_CHAT_TEMPLATE", "JINJA",
       "Replaces the model's template; also the name chatml.", SetChatTemplate},
      {"--chat-template-file", "LLAMA_ARG_CHAT_TEMPLATE_FILE", "PATH", "Likewise, from a file.",
       Text(FIELD(model.prompt.chat_template_file))},
      {"--chat-template-kwargs", "LLAMA_ARG_CHAT_TEMPLATE_KWARGS", "JSON",
       "Further variables of the template.", SetTemplateArguments},
      {"--reasoning -rea", "LLAMA_ARG_REASONING", "[on|off|auto]",
       "Whether the model thinks before it answers (auto).", SetReasoning},
      {"--reasoning-effort", "LLAMA_ARG_REASONING_EFFORT", "LEVEL",
       "Passed to the template: low, medium, high and others.", SetReasoningEffort},
      {"--reasoning-format", "LLAMA_ARG_THINK", "FORMAT",
       "Thoughts go to reasoning_content (auto, deepseek), content (none) or both (deepseek-legacy).",
       Choice(FIELD(model.prompt.reasoning_format), "auto none deepseek deepseek-legacy")},
      {"--reasoning-budget", "LLAMA_ARG_THINK_BUDGET", "N",
       "Tokens of thought for each reply; 0 turns thinking off (-1: no limit).",
       Integer(FIELD(model.prompt.reasoning_budget), -1)},
      {"--reasoning-budget-message", "LLAMA_ARG_THINK_BUDGET_MESSAGE", "TEXT",
       "Ends thoughts that run out of budget.", Text(FIELD(model.prompt.reasoning_budget_message))},
      {"--reasoning-preserve", "LLAMA_ARG_REASONING_PRESERVE", "",
       "Keep the thoughts of earlier turns in the prompt.", Switch(FIELD(model.prompt.reasoning_preserve))},
      {"--prefill-assistant", "LLAMA_ARG_PREFILL_ASSISTANT", "", "Continue a final assistant message (on).",
       Switch(FIELD(model.prompt.prefill_assistant))},
  };
}

std::vector<Option> DraftOptions() {
  return {
      {"--model-draft --spec-draft-model -md", "LLAMA_ARG_SPEC_DRAFT_MODEL LLAMA_ARG_MODEL_DRAFT", "PATH",
       "The draft model.", Text(FIELD(model.draft.model))},
      {"--hf-repo-draft --spec-draft-hf -hfd -hfrd", "LLAMA_ARG_SPEC_DRAFT_HF_REPO LLAMA_ARG_HFD_REPO",
       "ORG/REPO[:QUANT]", "Likewise, on Hugging Face.", Text(FIELD(model.draft.hf_repo))},
      {"--spec-type", "LLAMA_ARG_SPEC_TYPE", "TYPE,...", "The kinds of drafting, or none.", SetDraftTypes},
      {"--spec-draft-n-max --draft-max --draft-n --draft", "LLAMA_ARG_SPEC_DRAFT_N_MAX LLAMA_ARG_DRAFT_MAX",
       "N", "The longest draft, up to 15 (7). The length adapts to what pays.",
       Integer(FIELD(model.draft.max_tokens), 0)},
      {"--spec-simulate", "", "X",
       "For benchmarks: draft a repeated prompt's earlier reply, each token right with this probability.",
       Number(FIELD(model.draft.simulated_acceptance), 0, 1)},
  };
}

std::vector<Option> DeviceAndLogOptions() {
  return {
      {"--device -dev", "LLAMA_ARG_DEVICE", "auto|cuda|cpu",
       "Where models run; also CUDA0, and none for the CPU (auto).", SetDevice},
      {"--kernels", "ISKRA_KERNELS", "auto|portable",
       "portable uses only the kernels that every supported GPU runs.", SetKernels},
      {"--kernel-overlap", "ISKRA_KERNEL_OVERLAP", "",
       "Let a kernel start before the previous one ends (on).", Switch(FIELD(server.device.overlap))},
      {"--threads -t", "LLAMA_ARG_THREADS", "N", "Threads of the CPU device (-1: one per core).",
       Integer(FIELD(server.device.threads), -1, 4096)},
      {"--memory-limit", "ISKRA_MEMORY_LIMIT", "MIB",
       "The most that all models together may take (0: what is free).",
       Integer(FIELD(server.memory_limit_mib), 0)},
      {"--memory-reserve --models-memory-margin", "ISKRA_MEMORY_RESERVE", "MIB",
       "Left free for other programs (-1: by the machine's size).",
       Integer(FIELD(server.memory_reserve_mib), -1)},
      {"--page-cache-limit", "ISKRA_PAGE_CACHE_LIMIT", "MIB",
       "Page cache that loads and downloads may hold; 0 is no limit (-1: 1024 on unified memory, else 0).",
       Integer(FIELD(server.page_cache_limit_mib), -1)},
      {"--hf-token -hft", "HF_TOKEN", "TOKEN", "For private and gated repositories.",
       Text(FIELD(server.hf_token))},
      {"--offline", "LLAMA_ARG_OFFLINE", "", "Use only the download cache.", Switch(FIELD(server.offline))},
      {"--log-verbosity --verbosity -lv", "LLAMA_ARG_LOG_VERBOSITY", "N",
       "1 errors, 2 warnings, 3 information, 4 everything (3).", Integer(FIELD(server.log_verbosity), 0)},
      {"--verbose --log-verbose -v", "", "", "Log everything.", SetVerbose},
      {"--log-disable", "", "", "Log nothing.", Switch(FIELD(server.log_disabled))},
      {"--log-file", "LLAMA_ARG_LOG_FILE", "PATH", "Append the log to this file too.",
       Text(FIELD(server.log_file))},
  };
}

std::vector<Option> HttpOptions() {
  return {
      {"--host", "LLAMA_ARG_HOST", "ADDRESS", "The address to listen on (127.0.0.1).",
       Text(FIELD(server.host))},
      {"--port", "LLAMA_ARG_PORT", "N", "The port; 0 picks a free one (8080).",
       Integer(FIELD(server.port), 0, 65535)},
      {"--api-key", "LLAMA_API_KEY", "KEY,...", "Requests must carry one of these keys.", AddApiKeys},
      {"--api-key-file", "LLAMA_ARG_API_KEY_FILE", "PATH", "Further keys, one a line.", AddApiKeysFromFile},
      {"--api-prefix", "LLAMA_ARG_API_PREFIX", "PATH", "Put before every route.",
       Text(FIELD(server.api_prefix))},
      {"--cors-origins", "LLAMA_ARG_CORS_ORIGINS", "ORIGIN,...",
       "Other origins whose pages may call the API, or * (none).", List(FIELD(server.cors_origins))},
      {"--ssl-key-file", "LLAMA_ARG_SSL_KEY_FILE", "PATH", "Serve HTTPS with this PEM key.",
       Text(FIELD(server.ssl_key_file))},
      {"--ssl-cert-file", "LLAMA_ARG_SSL_CERT_FILE", "PATH", "And this PEM certificate.",
       Text(FIELD(server.ssl_cert_file))},
      {"--timeout -to", "LLAMA_ARG_TIMEOUT", "N", "Seconds that a client may take to send or receive (3600).",
       Integer(FIELD(server.timeout_seconds), 1)},
      {"--sse-ping-interval", "LLAMA_ARG_SSE_PING_INTERVAL", "N",
       "Seconds between pings on a quiet stream; -1 is never (30).",
       Integer(FIELD(server.sse_ping_seconds), -1)},
      {"--webui --ui", "LLAMA_ARG_UI LLAMA_ARG_WEBUI", "", "Serve the web page (on).",
       Switch(FIELD(server.webui))},
  };
}

std::vector<Option> RouterOptions() {
  return {
      {"--models-preset", "LLAMA_ARG_MODELS_PRESET", "PATH", "An INI file with a section for each model.",
       Text(FIELD(server.models_preset))},
      {"--models-dir", "LLAMA_ARG_MODELS_DIR", "PATH", "A folder of models.", Text(FIELD(server.models_dir))},
      {"--models-max", "LLAMA_ARG_MODELS_MAX", "N", "Model files in memory at once; 0 is no limit (4).",
       Integer(FIELD(server.models_max), 0)},
      {"--models-autoload", "LLAMA_ARG_MODELS_AUTOLOAD", "", "Load a model when a request names it (on).",
       Switch(FIELD(server.models_autoload))},
      {"--default-model", "ISKRA_DEFAULT_MODEL", "NAME",
       "Takes requests that name no model, or an unknown one.", Text(FIELD(server.default_model))},
  };
}

// The last nine only tune a feature that is refused when it is turned on.
std::vector<Option> IgnoredOptions() {
  return {
      {"--flash-attn -fa", "LLAMA_ARG_FLASH_ATTN", "[MODE]"},
      {"--n-gpu-layers --gpu-layers -ngl", "LLAMA_ARG_N_GPU_LAYERS", "N"},
      {"--jinja", "LLAMA_ARG_JINJA", ""},
      {"--batch-size -b", "LLAMA_ARG_BATCH", "N"},
      {"--fit -fit", "LLAMA_ARG_FIT", "[MODE]"},
      {"--fit-target -fitt", "LLAMA_ARG_FIT_TARGET", "MIB"},
      {"--fit-ctx -fitc", "LLAMA_ARG_FIT_CTX", "N"},
      {"--mmap", "LLAMA_ARG_MMAP", ""},
      {"--mlock", "LLAMA_ARG_MLOCK", ""},
      {"--direct-io -dio !-ndio", "LLAMA_ARG_DIO", ""},
      {"--load-mode -lm", "LLAMA_ARG_LOAD_MODE", "MODE"},
      {"--lazy-mode -lzm", "LLAMA_ARG_LAZY_MODE", "MODE"},
      {"--numa", "LLAMA_ARG_NUMA", "TYPE"},
      {"--warmup", "", ""},
      {"--check-tensors", "", ""},
      {"--repack !-nr", "LLAMA_ARG_REPACK", ""},
      {"--no-host", "LLAMA_ARG_NO_HOST", ""},
      {"--op-offload", "", ""},
      {"--kv-offload -kvo !-nkvo", "LLAMA_ARG_KV_OFFLOAD", ""},
      {"--kv-unified -kvu !-no-kvu", "LLAMA_ARG_KV_UNIFIED", ""},
      {"--kv-unified-per-slot", "LLAMA_ARG_KV_UNIFIED_PER_SLOT", "N"},
      {"--cont-batching -cb !-nocb", "LLAMA_ARG_CONT_BATCHING", ""},
      {"--cache-reuse", "LLAMA_ARG_CACHE_REUSE", "N"},
      {"--cache-idle-slots", "LLAMA_ARG_CACHE_IDLE_SLOTS", ""},
      {"--defrag-thold -dt", "LLAMA_ARG_DEFRAG_THOLD", "X"},
      {"--swa-full", "LLAMA_ARG_SWA_FULL", ""},
      {"--ctx-checkpoints --swa-checkpoints -ctxcp", "LLAMA_ARG_CTX_CHECKPOINTS", "N"},
      {"--checkpoint-min-step --checkpoint-every-n-tokens -cms", "LLAMA_ARG_CHECKPOINT_MIN_SPACING_NT", "N"},
      {"--slot-prompt-similarity -sps", "", "X"},
      {"--slot-save-path", "LLAMA_ARG_SLOT_SAVE_PATH", "PATH"},
      {"--slots", "LLAMA_ARG_ENDPOINT_SLOTS", ""},
      {"--props", "LLAMA_ARG_ENDPOINT_PROPS", ""},
      {"--keep", "", "N"},
      {"--cpu-moe -cmoe", "LLAMA_ARG_CPU_MOE", ""},
      {"--n-cpu-moe -ncmoe", "LLAMA_ARG_N_CPU_MOE", "N"},
      {"--n-cpu-ffn -ncffn", "LLAMA_ARG_N_CPU_FFN", "N"},
      {"--moe-cache-mib", "LLAMA_ARG_MOE_CACHE_MIB", "MIB"},
      {"--override-tensor -ot", "LLAMA_ARG_OVERRIDE_TENSOR", "PATTERN"},
      {"--main-gpu -mg", "LLAMA_ARG_MAIN_GPU", "N"},
      {"--split-mode -sm", "LLAMA_ARG_SPLIT_MODE", "MODE"},
      {"--tensor-split -ts", "LLAMA_ARG_TENSOR_SPLIT", "LIST"},
      {"--backend-sampling -bs", "LLAMA_ARG_BACKEND_SAMPLING", ""},
      {"--threads-batch -tb", "", "N"},
      {"--cpu-mask -C", "", "MASK"},
      {"--cpu-range -Cr", "", "RANGE"},
      {"--cpu-strict", "", "N"},
      {"--prio", "", "N"},
      {"--poll", "", "N"},
      {"--cpu-mask-batch -Cb", "", "MASK"},
      {"--cpu-range-batch -Crb", "", "RANGE"},
      {"--cpu-strict-batch", "", "N"},
      {"--prio-batch", "", "N"},
      {"--poll-batch", "", "N"},
      {"--perf", "LLAMA_ARG_PERF", ""},
      {"--escape -e", "", ""},
      {"--log-colors", "LLAMA_ARG_LOG_COLORS", "[MODE]"},
      {"--log-prefix", "LLAMA_ARG_LOG_PREFIX", ""},
      {"--log-timestamps", "LLAMA_ARG_LOG_TIMESTAMPS", ""},
      {"--threads-http", "LLAMA_ARG_THREADS_HTTP", "N"},
      {"--reuse-port", "LLAMA_ARG_REUSE_PORT", ""},
      {"--mmproj-url -mmu", "LLAMA_ARG_MMPROJ_URL", "URL"},
      {"--mmproj-offload", "LLAMA_ARG_MMPROJ_OFFLOAD", ""},
      {"--mmproj-device -mmdev", "", "DEVICE"},
      {"--image-min-tokens", "LLAMA_ARG_IMAGE_MIN_TOKENS", "N"},
      {"--image-max-tokens", "LLAMA_ARG_IMAGE_MAX_TOKENS", "N"},
      {"--mtmd-batch-max-tokens", "LLAMA_ARG_MTMD_BATCH_MAX_TOKENS", "N"},
      {"--media-path", "", "PATH"},
      {"--spec-default", "", ""},
      {"--spec-draft-n-min --draft-min --draft-n-min", "LLAMA_ARG_SPEC_DRAFT_N_MIN LLAMA_ARG_DRAFT_MIN", "N"},
      {"--spec-draft-p-min --draft-p-min", "LLAMA_ARG_SPEC_DRAFT_P_MIN LLAMA_ARG_DRAFT_P_MIN", "X"},
      {"--spec-draft-ngl --n-gpu-layers-draft --gpu-layers-draft -ngld", "LLAMA_ARG_N_GPU_LAYERS_DRAFT", "N"},
      {"--spec-draft-type-k --cache-type-k-draft -ctkd", "LLAMA_ARG_SPEC_DRAFT_CACHE_TYPE_K", "TYPE"},
      {"--spec-draft-type-v --cache-type-v-draft -ctvd", "LLAMA_ARG_SPEC_DRAFT_CACHE_TYPE_V", "TYPE"},
      {"--spec-draft-ctx-size --ctx-size-draft -cd", "LLAMA_ARG_CTX_SIZE_DRAFT", "N"},
      {"--spec-draft-device --device-draft -devd", "", "DEVICE"},
      {"--spec-draft-threads --threads-draft -td", "", "N"},
      {"--spec-draft-threads-batch --threads-batch-draft -tbd", "", "N"},
      {"--spec-draft-override-tensor --override-tensor-draft -otd", "", "PATTERN"},
      {"--spec-draft-cpu-moe --cpu-moe-draft -cmoed", "LLAMA_ARG_SPEC_DRAFT_CPU_MOE", ""},
      {"--spec-draft-n-cpu-moe --n-cpu-moe-draft -ncmoed", "LLAMA_ARG_SPEC_DRAFT_N_CPU_MOE", "N"},
      {"--spec-draft-n-ubatch", "LLAMA_ARG_SPEC_DRAFT_N_UBATCH", "N"},
      {"--spec-draft-p-split --draft-p-split", "LLAMA_ARG_SPEC_DRAFT_P_SPLIT", "X"},
      {"--spec-draft-backend-sampling", "LLAMA_ARG_SPEC_DRAFT_BACKEND_SAMPLING", ""},
      {"--spec-draft-sampling", "LLAMA_ARG_SPEC_DRAFT_SAMPLING", "MODE"},
      {"--lookup-cache-static -lcs", "", "PATH"},
      {"--lookup-cache-dynamic -lcd", "", "PATH"},
      {"--spec-ngram-mod-n-min", "", "N"},
      {"--spec-ngram-mod-n-max", "", "N"},
      {"--spec-ngram-mod-n-match", "", "N"},
      {"--spec-ngram-size-n", "", "N"},
      {"--spec-ngram-size-m", "", "N"},
      {"--spec-ngram-min-hits", "", "N"},
      {"--spec-ngram-simple-size-n", "", "N"},
      {"--spec-ngram-simple-size-m", "", "N"},
      {"--spec-ngram-simple-min-hits", "", "N"},
      {"--spec-ngram-map-k-size-n", "", "N"},
      {"--spec-ngram-map-k-size-m", "", "N"},
      {"--spec-ngram-map-k-min-hits", "", "N"},
      {"--spec-ngram-map-k4v-size-n", "", "N"},
      {"--spec-ngram-map-k4v-size-m", "", "N"},
      {"--spec-ngram-map-k4v-min-hits", "", "N"},
      {"--dry-base", "", "X"},
      {"--dry-allowed-length", "", "X"},
      {"--dry-penalty-last-n", "", "X"},
      {"--dry-sequence-breaker", "", "X"},
      {"--xtc-threshold", "", "X"},
      {"--mirostat-lr", "", "X"},
      {"--mirostat-ent", "", "X"},
      {"--dynatemp-exp", "", "X"},
      {"--adaptive-decay", "", "X"},
  };
}

std::vector<Option> RefusedOptions() {
  return {
      Refused("--context-shift", "LLAMA_ARG_CONTEXT_SHIFT", "", "false"),
      Refused("--rope-scaling", "LLAMA_ARG_ROPE_SCALING_TYPE", "TYPE"),
      Refused("--rope-scale", "LLAMA_ARG_ROPE_SCALE", "X"),
      Refused("--rope-freq-base", "LLAMA_ARG_ROPE_FREQ_BASE", "X", "0"),
      Refused("--rope-freq-scale", "LLAMA_ARG_ROPE_FREQ_SCALE", "X", "0"),
      Refused("--yarn-orig-ctx", "LLAMA_ARG_YARN_ORIG_CTX", "N", "0"),
      Refused("--yarn-ext-factor", "LLAMA_ARG_YARN_EXT_FACTOR", "X", "-1"),
      Refused("--yarn-attn-factor", "LLAMA_ARG_YARN_ATTN_FACTOR", "X", "-1"),
      Refused("--yarn-beta-slow", "LLAMA_ARG_YARN_BETA_SLOW", "X", "-1"),
      Refused("--yarn-beta-fast", "LLAMA_ARG_YARN_BETA_FAST", "X", "-1"),
      Refused("--override-kv", "", "KEY=VALUE"),
      Refused("--lora", "", "PATH"),
      Refused("--lora-scaled", "", "PATH:X"),
      Refused("--lora-init-without-apply", "", "", "false"),
      Refused("--control-vector", "", "PATH"),
      Refused("--control-vector-scaled", "", "PATH:X"),
      Refused("--control-vector-layer-range", "", "RANGE"),
      Refused("--logit-bias -l", "", "BIAS"),
      Refused("--reverse-prompt -r", "", "TEXT"),
      Refused("--special -sp", "", "", "false"),
      Refused("--skip-chat-parsing", "LLAMA_ARG_SKIP_CHAT_PARSING", "", "false"),
      Refused("--sampler-seq --sampling-seq", "", "LETTERS", "edskypmxt"),
      Refused("--dry-multiplier", "", "X", "0"),
      Refused("--xtc-probability", "", "X", "0"),
      Refused("--mirostat", "", "N", "0"),
      Refused("--typical --typical-p", "", "X", "1"),
      Refused("--top-n-sigma --top-nsigma", "", "X", "-1 0"),
      Refused("--dynatemp-range", "", "X", "0"),
      Refused("--adaptive-target", "", "X", "-1"),
      Refused("--reranking --rerank", "LLAMA_ARG_RERANKING", "", "false"),
      Refused("--model-url -mu", "LLAMA_ARG_MODEL_URL", "URL"),
      Refused("--docker-repo -dr", "LLAMA_ARG_DOCKER_REPO", "REPO"),
      Refused("--rpc", "LLAMA_ARG_RPC", "SERVERS"),
      Refused("--path", "LLAMA_ARG_STATIC_PATH", "PATH"),
      Refused("--tools", "LLAMA_ARG_TOOLS", "LIST"),
  };
}

std::vector<Option> BuildTable() {
  std::vector<Option> table;
  const auto add = [&](std::string_view group, Scope scope, Handling handling, std::vector<Option> options) {
    for (Option& option : options) {
      option.group = group;
      option.scope = scope;
      option.handling = handling;
      table.push_back(std::move(option));
    }
  };
  add("Model", Scope::kModel, Handling::kHonoured, ModelOptions());
  add("Sampling (a request's defaults; the model's file may set others)", Scope::kModel, Handling::kHonoured,
      SamplingOptions());
  add("Prompt", Scope::kModel, Handling::kHonoured, PromptOptions());
  add("Drafting", Scope::kModel, Handling::kHonoured, DraftOptions());
  add("Device, downloads and log", Scope::kServer, Handling::kHonoured, DeviceAndLogOptions());
  add("HTTP", Scope::kServer, Handling::kHonoured, HttpOptions());
  add("Router (without -m and -hf)", Scope::kServer, Handling::kHonoured, RouterOptions());
  add("Accepted without effect", Scope::kModel, Handling::kIgnored, IgnoredOptions());
  add("Refused unless neutral", Scope::kModel, Handling::kRefused, RefusedOptions());
  return table;
}

}  // namespace

std::span<const Option> AllOptions() {
  static const absl::NoDestructor<std::vector<Option>> kTable(BuildTable());
  return *kTable;
}

}  // namespace iskra
