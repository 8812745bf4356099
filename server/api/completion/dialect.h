// One API's way of asking for a completion and of receiving it.
#pragma once

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "server/api/completion/completion_request.h"
#include "server/api/json/fields.h"
#include "server/reply/reply_events.h"

namespace iskra {

// An object serves one request: Parse, Begin, and then either Whole or the Write calls.
class Dialect {
 public:
  virtual ~Dialect() = default;

  // Reports problems through `fields`.
  virtual CompletionRequest Parse(RequestFields& fields) = 0;

  virtual void Begin(const std::string& model_id) = 0;

  virtual Json Whole(const std::vector<WholeChoice>& choices, const Usage& usage) = 0;

  // Precedes the events of a stream. The counts of the prompt are known from its first token on.
  virtual void NoteUsage(const Usage& /*usage*/) {}

  // These append server-sent events. A stream closes with WriteEnd or with WriteError.
  virtual void Write(const TextDelta& delta, std::string& out) = 0;
  virtual void Write(const ChoiceEnd& end, std::string& out) = 0;
  virtual void WriteEnd(const Usage& usage, std::string& out) = 0;
  virtual void WriteError(const absl::Status& error, std::string& out) = 0;

  // Only the reply to a conversation has these.
  virtual void Write(const ReasoningDelta& /*delta*/, std::string& /*out*/) {}
  virtual void Write(const CallStart& /*call*/, std::string& /*out*/) {}
  virtual void Write(const ArgumentsDelta& /*delta*/, std::string& /*out*/) {}
};

}  // namespace iskra
