// A model's chat template: turns a conversation into the prompt that the model was trained on.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"
#include "loader/tokenizer/prompt_text.h"
#include "nlohmann/json_fwd.hpp"
#include "server/chat/template_caps.h"

namespace iskra {
namespace jinja {
class Template;
}

// The template's variables for special tokens, by name: {"bos_token", "<s>"}, {"eos_token", "</s>"}.
using SpecialTokenTexts = std::map<std::string, std::string>;

// In a message that has this field, no marker counts.
inline constexpr const char* kPlainTextField = "iskra_plain_text";

// The JSON is borrowed for the call, and a null pointer or a JSON null means absent. All its strings are user
// text.
struct TemplateInput {
  // [{role, content, reasoning_content, tool_calls: [{id, type, function: {name, arguments}}], tool_call_id,
  // name}]. `content` is a string, null or a list of text parts; `arguments` is an object or a string.
  const nlohmann::ordered_json* messages = nullptr;
  const nlohmann::ordered_json* tools =
      nullptr;  // [{type: "function", function: {name, description, parameters}}]
  const nlohmann::ordered_json* kwargs = nullptr;  // Further variables: {"enable_thinking": false}.
  bool add_generation_prompt = true;
  bool continue_final_message = false;  // Leaves the last message open. Overrides add_generation_prompt.
  // Tokenizer::TrustMarkers, if markers such as <think> are to count in system and assistant messages.
  std::function<PromptText(std::string)> trust_markers;
  PromptText instructions;  // Follows the leading system messages as one more.
};

// Immutable and cheap to copy; any number of threads may render at once.
class ChatTemplate {
 public:
  // `source` is Jinja text or the name "chatml". An empty one, as from a model without a template, is ChatML
  // too.
  static absl::StatusOr<ChatTemplate> Parse(std::string_view source, SpecialTokenTexts special_tokens = {});

  // Fits the conversation to what the template understands, then renders it. Every failure is
  // InvalidArgument: a malformed message (the field is named), the template's raise_exception (its message),
  // or an exceeded limit.
  absl::StatusOr<PromptText> Render(const TemplateInput& input) const;

  const std::string& source() const { return source_; }
  const TemplateCaps& caps() const { return caps_; }

  // A few models have a second template for requests with tools.
  const ChatTemplate& for_tools() const { return for_tools_ ? *for_tools_ : *this; }
  void set_for_tools(ChatTemplate other) {
    for_tools_ = std::make_shared<const ChatTemplate>(std::move(other));
  }

 private:
  ChatTemplate() = default;

  absl::StatusOr<PromptText> RenderWith(const TemplateInput& input, const TemplateCaps& caps) const;
  bool RendersTool(const nlohmann::ordered_json& tool) const;

  std::string source_;
  SpecialTokenTexts special_tokens_;
  std::shared_ptr<const jinja::Template> program_;
  TemplateCaps caps_;
  std::shared_ptr<const ChatTemplate> for_tools_;
};

}  // namespace iskra
