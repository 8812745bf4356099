// Calls whose arguments are JSON. These pass to the client as the model wrote them.
#include <optional>
#include <utility>

#include "absl/strings/ascii.h"
#include "server/parsers/call_reader.h"

namespace iskra {
namespace {

// The members may come in any order, so arguments that precede the name wait for it.
class ObjectReader final : public CallReader {
 public:
  using CallReader::CallReader;

  ScanResult Step(Scanner& in, std::vector<Piece>& out) override { return (this->*state_)(in, out); }

 private:
  using State = ScanResult (ObjectReader::*)(Scanner&, std::vector<Piece>&);

  ScanResult Enter(State state, const Scanner& in) {
    state_ = state;
    begin_ = in.position();
    return ScanResult::kGoing;
  }

  // The object does not go on as it should, which no longer matters once the arguments are there.
  ScanResult BreakOff(const Scanner& in) const {
    if (in.starved()) return ScanResult::kGoing;
    return begun() ? ScanResult::kDone : ScanResult::kFailed;
  }

  bool AtArguments() const { return key_ == "arguments" || key_ == "parameters"; }

  void BeginWith(std::string_view arguments, std::vector<Piece>& out) {
    Begin(name_, out);
    AddPiece(PieceKind::kArguments, arguments, out);
  }

  // After an opener the brace may be left out or repeated.
  ScanResult BeforeObject(Scanner& in, std::vector<Piece>& /*out*/) {
    if (!context_.opened) return in.Take("{") ? Enter(&ObjectReader::BeforeKey, in) : BreakOff(in);
    in.SkipSpace();
    in.TakeRepeated("{");
    return in.starved() ? ScanResult::kGoing : Enter(&ObjectReader::BeforeKey, in);
  }

  ScanResult BeforeKey(Scanner& in, std::vector<Piece>& out) {
    in.SkipSpace();
    if (in.Sees("\"")) return Enter(&ObjectReader::InKey, in);
    if (in.Take(",")) return ScanResult::kGoing;
    // Without an opener, only its arguments tell a call from a record with a name.
    const bool named = context_.opened && !begun() && !name_.empty();
    if (named && in.Sees("{")) {
      key_ = "arguments";
      return Enter(&ObjectReader::BeforeValue, in);
    }
    if ((in.Take("}") || SeesCallMarker(in, syntax())) && named) BeginWith("{}", out);
    return BreakOff(in);
  }

  ScanResult InKey(Scanner& in, std::vector<Piece>& /*out*/) {
    if (skipper_.Advance(in, syntax()) != ScanResult::kDone) return BreakOff(in);
    key_ = UnquoteJson(in.Since(begin_)).value_or("");
    // Any other key shows that an object in a plain answer is no call.
    const bool expected = AtArguments() || key_ == "name" || key_ == "type" || key_ == "id";
    const bool settled = begun() && (context_.opened || !context_.tentative);
    return expected || settled ? Enter(&ObjectReader::BeforeValue, in) : ScanResult::kFailed;
  }

  ScanResult BeforeValue(Scanner& in, std::vector<Piece>& out) {
    in.SkipSpace();
    in.TakeRepeated(":");
    const bool streams = !begun() && !name_.empty() && AtArguments() && in.Sees("{");
    if (in.starved()) return ScanResult::kGoing;
    if (streams) Begin(name_, out);
    return Enter(streams ? &ObjectReader::InArguments : &ObjectReader::InValue, in);
  }

  ScanResult InArguments(Scanner& in, std::vector<Piece>& out) {
    const ScanResult result = CopyArguments(skipper_, in, syntax(), out);
    return result == ScanResult::kDone ? Enter(&ObjectReader::BeforeKey, in) : result;
  }

  ScanResult InValue(Scanner& in, std::vector<Piece>& out) {
    if (skipper_.Advance(in, syntax()) != ScanResult::kDone) return BreakOff(in);
    if (begun()) return Enter(&ObjectReader::BeforeKey, in);
    const std::string_view value = absl::StripAsciiWhitespace(in.Since(begin_));
    if (key_ == "name") {
      name_ = UnquoteJson(value).value_or("");
      if (!MayCall(name_)) return ScanResult::kFailed;
    } else if (AtArguments() && value != "null" && value != "\"\"") {
      // Some models copy the API's habit of wrapping the object in a string.
      arguments_ = UnquoteJson(value).value_or(std::string(value));
      if (!arguments_.starts_with('{')) return ScanResult::kFailed;
    } else if (AtArguments()) {
      arguments_ = "{}";
    }
    if (!name_.empty() && !arguments_.empty()) BeginWith(arguments_, out);
    return Enter(&ObjectReader::BeforeKey, in);
  }

  State state_ = &ObjectReader::BeforeObject;
  size_t begin_ = 0;  // Of the key or value that is being read.
  JsonSkipper skipper_;
  std::string key_;
  std::string name_;
  std::string arguments_;
};

class NameJsonReader final : public CallReader {
 public:
  using CallReader::CallReader;

  ScanResult Step(Scanner& in, std::vector<Piece>& out) override {
    if (begun()) return CopyArguments(skipper_, in, syntax(), out);
    const std::string_view name = in.Attempt([&] { return TakeHeader(in); });
    if (name.empty()) return in.starved() ? ScanResult::kGoing : ScanResult::kFailed;
    Begin(name, out);
    if (in.Sees("{")) return ScanResult::kGoing;
    if (in.AtEnd()) return EndAtName(in, out);
    AddPiece(PieceKind::kArguments, "{}", out);
    return ScanResult::kDone;
  }

 private:
  // Returns the name.
  std::string_view TakeHeader(Scanner& in) const {
    const std::string_view name = TakeName(in, context_.options.tools, IsNameByte);
    if (!MayCall(name)) return {};
    if (context_.opened) in.SkipSpace();
    while (in.TakeRepeated("[CALL_ID]")) TakeName(in, ToolTypes(), IsNameByte);
    const bool closed = in.TakeRepeated(syntax().name_close);
    const bool bare = context_.opened && offered(name) && (in.AtEnd() || SeesCallMarker(in, syntax()));
    return bare || ((closed || context_.opened) && in.Sees("{")) ? name : std::string_view();
  }

  JsonSkipper skipper_;
};

}  // namespace

std::unique_ptr<CallReader> NewObjectReader(const CallContext& context) {
  return std::make_unique<ObjectReader>(context);
}

std::unique_ptr<CallReader> NewNameJsonReader(const CallContext& context) {
  return std::make_unique<NameJsonReader>(context);
}

}  // namespace iskra
