// Readers of one tool call, one for each CallForm, and what they share.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "server/parsers/parser_options.h"
#include "server/parsers/pieces.h"
#include "server/parsers/scanner.h"

namespace iskra {

struct CallContext {
  const ParserOptions& options;
  bool opened = false;     // An opener precedes the call.
  bool tentative = false;  // No client sees the call yet, and it may turn out to be quoted.

  const CallSyntax& syntax() const { return *options.syntax.calls; }
};

// A call begins, with its kName piece, once it names a function and its arguments start. Until then it can
// fail and has added no piece; from then on only a tentative one can fail, because a client may have seen it.
class CallReader {
 public:
  explicit CallReader(const CallContext& context) : context_(context) {}
  virtual ~CallReader() = default;

  // Takes some text, changes state or starves the scanner.
  virtual ScanResult Step(Scanner& in, std::vector<Piece>& out) = 0;

 protected:
  const CallSyntax& syntax() const { return context_.syntax(); }
  bool begun() const { return parameters_ != nullptr; }
  bool offered(std::string_view name) const { return context_.options.tools.contains(name); }
  bool MayCall(std::string_view name) const;
  void Begin(std::string_view name, std::vector<Piece>& out);

  // For a call whose text ends after its name.
  ScanResult EndAtName(const Scanner& in, std::vector<Piece>& out) const;

  CallContext context_;
  const ParameterTypes* parameters_ = nullptr;
  bool masked_ = false;
};

// Each starts before CallSyntax::start.
std::unique_ptr<CallReader> NewObjectReader(const CallContext& context);
std::unique_ptr<CallReader> NewNameJsonReader(const CallContext& context);
std::unique_ptr<CallReader> NewNameTagsReader(const CallContext& context);
std::unique_ptr<CallReader> NewNameLiteralReader(const CallContext& context);
std::unique_ptr<CallReader> NewChannelReader(const CallContext& context);

bool IsNameByte(char byte);

// Within an attempt: takes the bytes that are `plain`, or a longer name from `known`.
template <typename Value, typename Plain>
std::string_view TakeName(Scanner& in, const ByName<Value>& known, Plain plain) {
  const size_t begin = in.position();
  while (in.Peek().transform(plain).value_or(false)) in.TakeByte();
  size_t end = in.position();
  while (in.TakeByte()) {
    const auto next = known.lower_bound(in.Since(begin));
    if (next == known.end() || !next->first.starts_with(in.Since(begin))) break;
    if (next->first == in.Since(begin)) end = in.position();
  }
  in.Seek(end);
  return in.Since(begin);
}

// Whether an opener or a closer stands here that cannot be part of a JSON value.
bool SeesCallMarker(Scanner& in, const CallSyntax& syntax);

// Finds the end of one JSON value by its quotes and brackets alone.
class JsonSkipper {
 public:
  // Takes what there is of the value. Fails before a call's marker outside strings.
  ScanResult Advance(Scanner& in, const CallSyntax& syntax);

  // The brackets that would complete what has been taken.
  std::string missing() const { return {closers_.rbegin(), closers_.rend()}; }

 private:
  std::string closers_;
  bool in_string_ = false;
  bool escaped_ = false;
};

// Passes a JSON object on as the model writes it, with the brackets that it leaves out before a marker.
ScanResult CopyArguments(JsonSkipper& skipper, Scanner& in, const CallSyntax& syntax,
                         std::vector<Piece>& out);

}  // namespace iskra
