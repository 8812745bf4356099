// What a chat template does with each part of a conversation.
#pragma once

#include <map>
#include <string>

namespace iskra {

// With the defaults, a conversation reaches the template as it came.
struct TemplateCaps {
  bool supports_string_content = true;  // If not, content is passed as a list of one text part.
  bool supports_typed_content = true;
  bool supports_system_role = true;
  bool supports_late_system = true;  // Renders a later system message where it stands.
  bool supports_any_role = true;
  bool supports_preserve_reasoning = true;
  bool supports_tools = true;
  bool supports_tool_calls = true;
  bool supports_parallel_tool_calls = true;
  bool supports_object_arguments = true;
  bool supports_string_arguments = true;  // Even if they are not JSON.
  bool supports_tool_results = true;
  bool supports_user_after_tool_result = true;
  bool supports_lone_results = true;    // That follow no call.
  bool reads_switch_in_system = false;  // Takes "/think" out of the system message, even from a "</think>".
  bool needs_alternation = false;       // Of the user and the assistant's text, beginning with the user.
  bool needs_user = false;
  bool tools_need_user_first = false;    // Lists them in a user message.
  bool system_needs_final_user = false;  // Drops the system message unless the user speaks last.
  bool needs_tool_list = false;          // Fails if `tools` is none.
  bool needs_complete_tools = false;     // Fails on a function without a description or parameters.
  bool needs_short_call_ids = false;     // Nine letters or digits.
  bool needs_null_content = false;       // In a message that only calls tools.
};

// The object that /props reports as chat_template_caps.
std::map<std::string, bool> CapsByName(const TemplateCaps& caps);

}  // namespace iskra
