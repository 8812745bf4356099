// What a request needs of a loaded model.
#pragma once

#include <atomic>
#include <memory>
#include <string>

#include "engine/api/engine.h"
#include "engine/api/options.h"
#include "engine/api/request.h"
#include "loader/model/model_purpose.h"
#include "server/grammar/grammar.h"
#include "server/settings/settings.h"

namespace iskra {

class ChatTemplate;

// All of a model but its engine. It holds no device memory, so it outlasts sleep.
struct ModelProfile {
  std::string id;  // Replies carry this, also when the request named an alias.
  std::string path;
  ModelSettings settings;
  SamplingParams sampling;  // A request's defaults. The seed is settings.seed, not this one.
  EngineOptions engine_options;
  std::string device_name;
  std::shared_ptr<const Tokenizer> tokenizer;
  std::shared_ptr<const ChatTemplate> chat_template;  // Null if chat_template_error says why there is none.
  std::string chat_template_error;
  ModelPurpose purpose;
  std::shared_ptr<GrammarCache> grammars = NewGrammarCache();

  int context() const { return engine_options.context; }
};

struct ServedModel : ModelProfile {
  Engine* engine = nullptr;

  // Set when the model was told to unload and its stop-timeout has passed: the request should end with an
  // error.
  std::atomic<bool> revoked = false;
};

// The model stays loaded while any copy exists. Leases must not outlive their router.
using ModelLease = std::shared_ptr<const ServedModel>;

}  // namespace iskra
