#include "server/parsers/call_reader.h"

#include <algorithm>

#include "absl/strings/ascii.h"

namespace iskra {

bool CallReader::MayCall(std::string_view name) const {
  if (offered(name)) return true;
  const bool marked = context_.opened || syntax().unopened != Unopened::kClosed;
  return context_.options.other_functions && marked && !name.empty() && std::ranges::all_of(name, IsNameByte);
}

void CallReader::Begin(std::string_view name, std::vector<Piece>& out) {
  static const ParameterTypes kUnknown;
  const auto tool = context_.options.tools.find(name);
  parameters_ = tool == context_.options.tools.end() ? &kUnknown : &tool->second;
  masked_ = context_.options.masked.contains(name);
  AddPiece(PieceKind::kName, name, out);
}

ScanResult CallReader::EndAtName(const Scanner& in, std::vector<Piece>& out) const {
  if (context_.tentative || !in.at_end_token() || !parameters_->named.empty()) return ScanResult::kCut;
  AddPiece(PieceKind::kArguments, "{}", out);
  return ScanResult::kDone;
}

bool IsNameByte(char byte) { return absl::ascii_isalnum(byte) || std::string_view("_-.:/").contains(byte); }

bool SeesCallMarker(Scanner& in, const CallSyntax& syntax) {
  const auto sees = [&](std::string_view marker) { return marker.size() > 1 && in.Sees(marker); };
  return std::ranges::any_of(syntax.openers, sees) || std::ranges::any_of(syntax.closers, sees) ||
         sees(syntax.tags.end);
}

ScanResult JsonSkipper::Advance(Scanner& in, const CallSyntax& syntax) {
  for (; const std::optional<char> byte = in.Peek(); in.TakeByte()) {
    const bool closes = *byte == '}' || *byte == ']';
    if (in_string_) {
      in_string_ = escaped_ || *byte != '"';
      escaped_ = !escaped_ && *byte == '\\';
      if (in_string_) continue;
    } else if (SeesCallMarker(in, syntax) || in.starved()) {
      return in.starved() ? ScanResult::kGoing : ScanResult::kFailed;
    } else if (closers_.empty() && (closes || *byte == ',')) {
      return ScanResult::kDone;  // A number or a word ends before this.
    } else if (closes) {
      closers_.pop_back();
    } else {
      in_string_ = *byte == '"';
      if (*byte == '{' || *byte == '[') closers_ += *byte == '{' ? '}' : ']';
      continue;
    }
    if (!closers_.empty()) continue;
    in.TakeByte();
    return ScanResult::kDone;
  }
  return in.starved() ? ScanResult::kGoing : ScanResult::kCut;
}

ScanResult CopyArguments(JsonSkipper& skipper, Scanner& in, const CallSyntax& syntax,
                         std::vector<Piece>& out) {
  const size_t begin = in.position();
  const ScanResult result = skipper.Advance(in, syntax);
  AddPiece(PieceKind::kArguments, in.Since(begin), out);
  if (result != ScanResult::kFailed) return result;
  AddPiece(PieceKind::kArguments, skipper.missing(), out);
  return ScanResult::kDone;
}

}  // namespace iskra
