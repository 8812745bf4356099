#include "server/parsers/channels.h"

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "absl/strings/strip.h"
#include "server/parsers/call_reader.h"

namespace iskra {
namespace {

constexpr std::string_view kBodyMarker = "<|message|>";
constexpr std::string_view kFunctionPrefix = "functions.";
constexpr auto kChannelNames = std::to_array<std::string_view>({"analysis", "commentary", "final"});
constexpr auto kBodyTypes = std::to_array<std::string_view>({"json", "code"});
constexpr auto kNoFunctions = std::to_array<std::string_view>({"", "assistant", "user", "all", "self"});
constexpr auto kHeaderWords = std::to_array<std::string_view>(
    {"assistant", "analysis", "commentary", "final", "to=functions.", "json"});
constexpr size_t kMaxStrayBytes = 64;

// Without the marker before the body, a word is part of the header only where the header needs one.
class HeaderReader {
 public:
  HeaderReader(Scanner& in, const ParserOptions& options) : in_(in), options_(options) {}

  MessageHeader Run() && {
    in_.SkipSpace();
    while (TakePart()) in_.SkipSpace();
    const MessageHeader before_stray = header_;
    const size_t body = in_.position();
    if (!in_.Attempt([&] { return TakeUpToBody(); })) {
      header_ = before_stray;
      if (!header_.found) return {};
      if (TakeCutWord()) return {.found = true};
      in_.Seek(body);
      header_.calls = IsCallable() && in_.Sees("{");
      return header_;
    }
    header_.found = true;
    header_.calls = IsCallable();
    return header_;
  }

 private:
  bool TakePart() {
    if (in_.Take("<|end|>")) {
      header_ = {.found = true};
      wants_role_ = wants_channel_ = true;
    } else if (in_.Take("<|start|>")) {
      header_.found = wants_role_ = true;
    } else if (wants_role_ && in_.Take("assistant")) {
      return true;
    } else {
      return TakeChannelPart();
    }
    return true;
  }

  bool TakeChannelPart() {
    const size_t begin = in_.position();
    if (in_.Take("<|channel|>")) {
      header_.found = wants_channel_ = true;
    } else if (in_.Take("<|constrain|>")) {
      header_.found = wants_type_ = true;
    } else if (wants_channel_ && in_.TakeAny(kChannelNames)) {
      const bool analysis = in_.Since(begin) == kChannelNames[0];
      header_.channel = analysis ? MessageHeader::Channel::kAnalysis : MessageHeader::Channel::kOther;
      wants_channel_ = false;
    } else if (in_.TakeRepeated("to=") || (!wants_role_ && in_.Sees(kFunctionPrefix))) {
      TakeRecipient();
      wants_type_ = true;
    } else if (!wants_type_ || !in_.TakeAny(kBodyTypes)) {
      return false;
    }
    wants_role_ = false;
    return true;
  }

  void TakeRecipient() {
    const bool function = in_.Take(kFunctionPrefix);
    std::string_view name = TakeName(in_, options_.tools, IsNameByte);
    // A repeated prefix, or a word whose marker is missing, has become part of the name.
    std::string_view bare = name;
    while (absl::ConsumePrefix(&bare, kFunctionPrefix)) continue;
    for (const std::string_view word : {"json", "commentary", "analysis"}) {
      if (!options_.tools.contains(bare)) absl::ConsumeSuffix(&bare, word);
    }
    if (!options_.tools.contains(name) && options_.tools.contains(bare)) name = bare;
    if (!name.empty() && (function || !std::ranges::contains(kNoFunctions, name))) header_.recipient = name;
  }

  bool TakeUpToBody() {
    for (size_t stray = 0; !in_.Take(kBodyMarker);) {
      if (TakeChannelPart()) continue;
      if (!header_.found && header_.recipient.empty()) return false;
      if (in_.Sees("<|") || in_.Sees("{") || ++stray > kMaxStrayBytes || !in_.TakeByte()) return false;
    }
    while (in_.Take(kBodyMarker)) continue;
    return true;
  }

  // Whether the reply ends in the header.
  bool TakeCutWord() {
    const std::string_view word =
        TakeName(in_, ToolTypes(), [](char byte) { return byte == '=' || IsNameByte(byte); });
    const bool may_be_answer = !word.empty() && !wants_channel_ && in_.at_end_token();
    return in_.AtEnd() && !may_be_answer &&
           std::ranges::any_of(kHeaderWords, [&](std::string_view whole) { return whole.starts_with(word); });
  }

  bool IsCallable() const {
    return !header_.recipient.empty() && !options_.tools.empty() &&
           (options_.other_functions || options_.tools.contains(header_.recipient));
  }

  Scanner& in_;
  const ParserOptions& options_;
  MessageHeader header_;
  bool wants_role_ = true;
  bool wants_channel_ = true;
  bool wants_type_ = false;
};

class ChannelReader final : public CallReader {
 public:
  using CallReader::CallReader;

  ScanResult Step(Scanner& in, std::vector<Piece>& out) override { return (this->*state_)(in, out); }

 private:
  using State = ScanResult (ChannelReader::*)(Scanner&, std::vector<Piece>&);

  ScanResult InHeader(Scanner& in, std::vector<Piece>& out) {
    const MessageHeader header = AttemptMessageHeader(in, context_.options);
    if (!header.calls) return in.starved() ? ScanResult::kGoing : ScanResult::kFailed;
    Begin(header.recipient, out);
    state_ = &ChannelReader::BeforeBody;
    return ScanResult::kGoing;
  }

  ScanResult BeforeBody(Scanner& in, std::vector<Piece>& out) {
    in.SkipSpace();
    if (in.AtEnd()) return EndAtName(in, out);
    const bool json = in.Sees("{");
    const bool empty = SeesCallMarker(in, syntax());
    if (in.starved()) return ScanResult::kGoing;
    // The model's built-in tools take plain text, such as a patch. The Responses API calls that the input.
    AddPiece(PieceKind::kArguments, json ? "" : empty ? "{}" : R"({"input":")", out);
    state_ = json ? &ChannelReader::InJson : &ChannelReader::InText;
    return empty ? ScanResult::kDone : ScanResult::kGoing;
  }

  ScanResult InJson(Scanner& in, std::vector<Piece>& out) {
    return CopyArguments(skipper_, in, syntax(), out);
  }

  ScanResult InText(Scanner& in, std::vector<Piece>& out) {
    const size_t begin = in.position();
    while (!in.SeesAny(syntax().closers) && in.TakeByte()) continue;
    AddPiece(PieceKind::kArguments, EscapeJson(in.Since(begin)), out);
    if (in.starved()) return ScanResult::kGoing;
    if (in.AtEnd() && !in.at_end_token()) return ScanResult::kCut;
    AddPiece(PieceKind::kArguments, "\"}", out);
    return ScanResult::kDone;
  }

  State state_ = &ChannelReader::InHeader;
  JsonSkipper skipper_;
};

}  // namespace

MessageHeader AttemptMessageHeader(Scanner& in, const ParserOptions& options) {
  return in.Attempt([&] { return HeaderReader(in, options).Run(); });
}

std::unique_ptr<CallReader> NewChannelReader(const CallContext& context) {
  return std::make_unique<ChannelReader>(context);
}

}  // namespace iskra
