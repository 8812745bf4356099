// Finds a template's call syntax by having it write calls, and reading them back.
#pragma once

#include "server/chat/chat_template.h"
#include "server/parsers/syntax.h"

namespace iskra {

// Null if the template has a syntax that we do not read. One that knows nothing of tools gets HermesCalls().
const CallSyntax* ProbeCallSyntax(const ChatTemplate& chat_template, const ThoughtSyntax* thoughts);

}  // namespace iskra
