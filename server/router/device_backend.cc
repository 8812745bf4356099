#include "server/router/device_backend.h"

#include <algorithm>
#include <mutex>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "engine/runtime.h"
#include "loader/files/file.h"
#include "loader/files/page_cache.h"
#include "loader/model/checkpoint_text.h"
#include "server/chat/chat_template.h"
#include "server/router/driver_pool.h"
#include "server/router/model_draft.h"
#include "server/settings/sampling_defaults.h"

namespace iskra {
namespace {

HubOptions HubOptionsFor(const ServerSettings& settings) {
  HubOptions options = HubOptions::FromEnvironment();
  if (!settings.hf_token.empty()) options.token = settings.hf_token;
  options.offline |= settings.offline;
  return options;
}

absl::StatusOr<ChatTemplates> TemplateSources(const PromptSettings& prompt, const Checkpoint& checkpoint) {
  if (!prompt.chat_template_file.empty()) {
    ASSIGN_OR_RETURN(std::string source, ReadTextFile(prompt.chat_template_file));
    if (source.empty()) return FileError(prompt.chat_template_file, "the file is empty");
    return ChatTemplates{.chat = std::move(source)};
  }
  if (!prompt.chat_template.empty()) return ChatTemplates{.chat = prompt.chat_template};
  return LoadChatTemplates(checkpoint);
}

absl::StatusOr<ChatTemplate> ParseTemplates(const ChatTemplates& sources, const Tokenizer& tokenizer) {
  const SpecialTokenTexts tokens = {{"bos_token", std::string(tokenizer.bos_text())},
                                    {"eos_token", std::string(tokenizer.eos_text())}};
  ASSIGN_OR_RETURN(ChatTemplate chat, ChatTemplate::Parse(sources.chat, tokens));
  if (sources.tool_use.empty()) return chat;
  ASSIGN_OR_RETURN(ChatTemplate for_tools, ChatTemplate::Parse(sources.tool_use, tokens));
  chat.set_for_tools(std::move(for_tools));
  return chat;
}

// A template that the user gave must work. If the model's own does not, it can still serve plain completions.
absl::Status AddChatTemplate(const PromptSettings& prompt, const Checkpoint& checkpoint, ModelText& text) {
  ASSIGN_OR_RETURN(const ChatTemplates sources, TemplateSources(prompt, checkpoint));
  absl::StatusOr<ChatTemplate> parsed = ParseTemplates(sources, *text.tokenizer);
  if (parsed.ok()) {
    text.chat_template = std::make_shared<const ChatTemplate>(*std::move(parsed));
    return absl::OkStatus();
  }
  if (!prompt.chat_template_file.empty()) return InFile(prompt.chat_template_file, parsed.status());
  if (!prompt.chat_template.empty()) return InFile("chat-template", parsed.status());
  text.chat_template_error = absl::StrCat("the model's chat template cannot be used (",
                                          parsed.status().message(), "); chat-template-file replaces it");
  text.warnings.push_back(text.chat_template_error);
  return absl::OkStatus();
}

class DeviceWeights final : public LoadedWeights {
 public:
  explicit DeviceWeights(std::shared_ptr<const Model> model) : model_(std::move(model)) {}

  absl::StatusOr<std::unique_ptr<Engine>> StartEngine(const EngineOptions& options) const override {
    return iskra::StartEngine(model_, options);
  }

 private:
  std::shared_ptr<const Model> model_;
};

class CheckpointFile final : public ModelFile {
 public:
  CheckpointFile(std::shared_ptr<const ModelBackend> backend, std::shared_ptr<Device> device,
                 std::shared_ptr<const Checkpoint> checkpoint)
      : backend_(std::move(backend)), device_(std::move(device)), checkpoint_(std::move(checkpoint)) {}

  ModelMeta meta() const override {
    const ModelSpec& spec = checkpoint_->spec();
    return {spec.context,        spec.context, spec.vocab, spec.hidden, checkpoint_->parameters(),
            checkpoint_->bytes()};
  }

  MemoryPlan Plan(const EngineOptions& options) const override {
    return PlanMemory(*device_, *checkpoint_, options);
  }

  ModelDraft OpenDraft(const DraftSettings& settings) const override {
    return OpenModelDraft(settings, *checkpoint_,
                          [&](const HubModel& draft) { return backend_->FindCached(draft); });
  }

  absl::StatusOr<std::shared_ptr<const LoadedWeights>> LoadWeights(
      const std::function<bool(float)>& progress) const override {
    ASSIGN_OR_RETURN(std::shared_ptr<const Model> model, LoadModel(device_, *checkpoint_, progress));
    return std::make_shared<const DeviceWeights>(std::move(model));
  }

  absl::StatusOr<ModelText> LoadText(const ModelSettings& settings) const override {
    ModelText text;
    ASSIGN_OR_RETURN(text.tokenizer, SharedTokenizer());
    RETURN_IF_ERROR(AddChatTemplate(settings.prompt, *checkpoint_, text));
    const CacheTypes cache = settings.cache_types();
    if (checkpoint_->has_cache_scales() &&
        (cache.keys == CacheType::kFp8 || cache.values == CacheType::kFp8)) {
      text.warnings.emplace_back(
          "the checkpoint's k_scale and v_scale are not used: the fp8 cache has a scale for each token and "
          "head");
    }
    ASSIGN_OR_RETURN(text.purpose, LoadPurpose(*checkpoint_));
    ASSIGN_OR_RETURN(const SamplingDefaults own, LoadSamplingDefaults(*checkpoint_));
    text.sampling = ResolveSampling(settings.sampling, {.temperature = own.temperature,
                                                        .top_k = own.top_k,
                                                        .top_p = own.top_p,
                                                        .min_p = own.min_p,
                                                        .repeat_penalty = own.repeat_penalty,
                                                        .repeat_last_n = own.repeat_last_n});
    return text;
  }

 private:
  absl::StatusOr<std::shared_ptr<const Tokenizer>> SharedTokenizer() const {
    const std::scoped_lock lock(tokenizer_mutex_);
    if (tokenizer_ == nullptr) {
      ASSIGN_OR_RETURN(Tokenizer tokenizer, LoadTokenizer(*checkpoint_));
      tokenizer_ = std::make_shared<const Tokenizer>(std::move(tokenizer));
    }
    return tokenizer_;
  }

  std::shared_ptr<const ModelBackend> backend_;
  std::shared_ptr<Device> device_;
  std::shared_ptr<const Checkpoint> checkpoint_;
  mutable std::mutex tokenizer_mutex_;
  mutable std::shared_ptr<const Tokenizer> tokenizer_;
};

class DeviceBackend final : public ModelBackend, public std::enable_shared_from_this<DeviceBackend> {
 public:
  DeviceBackend(std::shared_ptr<Device> device, HubOptions hub)
      : device_(std::move(device)), info_(Describe(*device_)), hub_(std::move(hub)) {}

  const DeviceInfo& device() const override { return info_; }

  absl::StatusOr<MemoryReading> ReadMemory() const override {
    if (info_.shares_host_memory) {
      ASSIGN_OR_RETURN(MemoryReading memory, ReadHostMemory(info_.kind));
      if (HasUnifiedMemory(info_)) memory.driver_held -= GpuBytesOfOtherPrograms();
      return memory;
    }
    ASSIGN_OR_RETURN(const int64_t free, FreeDeviceBytes(*device_));
    return MemoryReading{info_.total_bytes, free};
  }

  bool DeviceFailed() const override { return absl::IsInternal(FreeDeviceBytes(*device_).status()); }

  std::vector<CachedModel> ListCached() const override { return ListCachedModels(hub_.cache); }

  absl::StatusOr<std::filesystem::path> FindCached(const HubModel& model) const override {
    HubOptions offline = hub_;
    offline.offline = true;
    return FetchModel(model, offline);
  }

  absl::StatusOr<std::filesystem::path> Download(const HubModel& model,
                                                 const std::function<bool()>& cancelled) const override {
    return FetchModel(model, hub_, cancelled);
  }

  absl::StatusOr<std::shared_ptr<const ModelFile>> Open(const std::filesystem::path& path) const override {
    ASSIGN_OR_RETURN(std::shared_ptr<const Checkpoint> checkpoint, Checkpoint::Open(path));
    RETURN_IF_ERROR(CheckKernels(*device_, *checkpoint));
    return std::make_shared<const CheckpointFile>(shared_from_this(), device_, std::move(checkpoint));
  }

 private:
  std::shared_ptr<Device> device_;
  DeviceInfo info_;
  HubOptions hub_;
};

}  // namespace

absl::StatusOr<std::shared_ptr<Device>> PrepareDevice(const ServerSettings& settings) {
  ASSIGN_OR_RETURN(std::shared_ptr<Device> device, OpenDevice(settings.device));
  LimitPageCache(PageCacheLimitFor(Describe(*device), settings));
  return device;
}

absl::StatusOr<std::shared_ptr<const ModelBackend>> OpenBackend(const ServerSettings& settings) {
  ASSIGN_OR_RETURN(std::shared_ptr<Device> device, PrepareDevice(settings));
  return std::make_shared<DeviceBackend>(std::move(device), HubOptionsFor(settings));
}

absl::StatusOr<std::filesystem::path> FetchFromHub(const HubModel& model, const ServerSettings& settings) {
  return FetchModel(model, HubOptionsFor(settings));
}

absl::StatusOr<std::filesystem::path> FetchNamedModel(const Settings& settings) {
  const ModelSettings& model = settings.model;
  if (!model.model.empty()) return model.model;
  if (model.hf_repo.empty()) return absl::InvalidArgumentError("name a model with -m PATH or -hf ORG/REPO");
  return FetchFromHub({model.hf_repo, model.hf_file}, settings.server);
}

}  // namespace iskra
