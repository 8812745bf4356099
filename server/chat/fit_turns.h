// Gives a conversation the turns, in the order, that a template needs.
#pragma once

#include <vector>

#include "server/chat/conversation.h"
#include "server/chat/template_caps.h"

namespace iskra {

// Puts the results after each assistant message in the order of its calls, and before the user's next words:
// most templates show no ids, so the place is all that pairs a result with its call.
void SortResults(std::vector<ChatMessage>& messages);

void FitTurns(Conversation& conversation, const TemplateCaps& caps);

}  // namespace iskra
