#include <array>
#include <ctime>

#include "server/jinja/builtins/builtins.h"
#include "server/jinja/values/print.h"
#include "server/jinja/values/sequence.h"

namespace iskra::jinja {
namespace {

Value RangeOf(const Value& /*self*/, const Args& args) {
  const int64_t first = args.Required(0, "stop").integer();
  if (args.positional.size() < 2) return Value(MakeRange(0, first, 1));
  return Value(MakeRange(first, args.positional[1].integer(), args.Integer(2, "step", 1)));
}

Value RaiseException(const Value& /*self*/, const Args& args) {
  const Value message = Str(args.Required(0, "message"));
  throw Refusal(std::string(message.view()), message.origin() == Origin::kUser);
}

Value StrftimeNow(const Value& /*self*/, const Args& args) {
  const Value& format = args.Required(0, "format");
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  localtime_r(&now, &local);
  std::array<char, 1024> buffer{};
  const size_t size = std::strftime(buffer.data(), buffer.size(), std::string(format.view()).c_str(), &local);
  if (size == 0 && format.truthy()) Fail("the result of strftime_now is too long");
  return Value::String({buffer.data(), size}, format.origin());
}

Value Joiner(const Value& /*self*/, const Args& args) {
  const Value separator = args.Get(0, "sep", Value::String(", "));
  const auto next = [separator, used = false](const Args& /*args*/) mutable {
    return std::exchange(used, true) ? separator : Value(Text());
  };
  return {next, separator};
}

}  // namespace

const BuiltinTable& Globals() {
  static const auto* const kTable = new BuiltinTable{
      {"dict", [](const Value&, const Args& args) { return Value(DictFrom(args)); }},
      {"joiner", Joiner},
      {"namespace", [](const Value&, const Args& args) { return Value(DictFrom(args), Kind::kNamespace); }},
      {"raise_exception", RaiseException},
      {"range", RangeOf},
      {"strftime_now", StrftimeNow},
  };
  return *kTable;
}

}  // namespace iskra::jinja
