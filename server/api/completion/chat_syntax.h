// Which template renders a conversation, and in which syntax the model will then reply.
#pragma once

#include "absl/status/statusor.h"
#include "loader/tokenizer/prompt_text.h"
#include "server/api/completion/completion_request.h"
#include "server/chat/chat_template.h"
#include "server/parsers/syntax.h"
#include "server/router/served_model.h"

namespace iskra {

struct ChatSyntax {
  const ChatTemplate* chat_template = nullptr;
  ReplySyntax reply;
  PromptText instructions;  // The tools and how to call them, if the template cannot say so itself.
};

absl::StatusOr<ChatSyntax> ChooseSyntax(const ChatInput& conversation, const ModelProfile& model);

// `continued` says that the prompt ends inside the final message.
ReplyStart FindReplyStart(const PromptText& prompt, const ReplySyntax& syntax, bool continued);

}  // namespace iskra
