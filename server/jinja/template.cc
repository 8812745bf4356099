#include "server/jinja/template.h"

#include <algorithm>

#include "base/log_reason.h"
#include "server/jinja/interpreter.h"
#include "server/jinja/syntax/parser.h"

namespace iskra::jinja {
namespace {

constexpr size_t kMaxSourceBytes = size_t{1} << 20;

// The allowance per byte leaves room for templates that scan the whole conversation once per message.
constexpr int64_t kBaseSteps = 5'000'000;
constexpr int64_t kStepsPerInputByte = 128;
constexpr int64_t kMaxSteps = 2'000'000'000;
constexpr int64_t kBaseBytes = int64_t{32} << 20;
constexpr int64_t kBytesPerInputByte = 32;

int64_t InputBytes(const Value& value);

int64_t InputBytes(const Dict& dict) {
  int64_t bytes = 0;
  for (const auto& [key, value] : dict) bytes += InputBytes(key) + InputBytes(value);
  return bytes;
}

int64_t InputBytes(const Value& value) {
  int64_t bytes = 8;
  if (value.is_string()) bytes += std::ssize(value.view());
  if (value.has_dict()) bytes += InputBytes(value.dict());
  if (value.has_list()) {
    for (const Value& item : value.list()) bytes += InputBytes(item);
  }
  return bytes;
}

}  // namespace

absl::StatusOr<Template> Template::Parse(std::string_view source) {
  if (source.size() > kMaxSourceBytes) return absl::InvalidArgumentError("the template is larger than 1 MiB");
  try {
    return Template(std::make_shared<const Program>(ParseProgram(source)));
  } catch (const Error& error) {
    return absl::InvalidArgumentError(absl::StrCat("the template has a syntax error: ", error.what()));
  }
}

absl::StatusOr<Text> Template::Render(const Dict& variables) const {
  const int64_t input = InputBytes(variables);
  Interpreter interpreter(*program_, variables);
  const Budget budget(std::min(kBaseSteps + (kStepsPerInputByte * input), kMaxSteps),
                      kBaseBytes + (kBytesPerInputByte * input));
  try {
    return interpreter.Run();
  } catch (const Refusal& refusal) {
    return WithLogReason(absl::InvalidArgumentError(refusal.what()),
                         absl::StrCat("the template refuses the conversation",
                                      refusal.quotes_user() ? "" : absl::StrCat(": ", refusal.what())));
  } catch (const Error& error) {
    return absl::InvalidArgumentError(
        absl::StrCat("the template failed at line ", interpreter.line(), ": ", error.what()));
  }
}

}  // namespace iskra::jinja
