// gpt-oss: <|start|>assistant<|channel|>commentary to=functions.NAME <|constrain|>json<|message|>BODY<|end|>,
// where the recipient may also precede the channel.
#pragma once

#include <cstdint>
#include <string>

#include "server/parsers/parser_options.h"
#include "server/parsers/scanner.h"

namespace iskra {

struct MessageHeader {
  enum class Channel : uint8_t { kUnnamed, kAnalysis, kOther };

  bool found = false;
  Channel channel = Channel::kUnnamed;
  std::string recipient;
  bool calls = false;  // The message is a call of the recipient.

  bool operator==(const MessageHeader&) const = default;
};

// Takes a header, also one with markers left out or repeated, or with a few stray bytes.
MessageHeader AttemptMessageHeader(Scanner& in, const ParserOptions& options);

}  // namespace iskra
