// The parts of messages and results, in the spellings of all three dialects, as the text that a model reads.
#pragma once

#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "server/api/json/fields.h"

namespace iskra {

class ContentReader {
 public:
  // Calls `read` for each message or item of the history `name`, as ForEachObject does.
  static void ForEachMessage(RequestFields& fields, std::string_view name,
                             absl::FunctionRef<void(RequestFields&, ContentReader&)> read);

  std::string PartText(RequestFields& part);

  // Of the string or the list of parts `name`.
  std::string JoinedText(RequestFields& fields, std::string_view name);

 private:
  std::string MediaText(RequestFields& part, std::string_view what);
  std::string DocumentText(RequestFields& part);
  std::string FileText(RequestFields& part, std::string_view path);

  bool in_question_ = false;  // In the user's message that the model is about to answer.
  int notes_ = 0;
};

}  // namespace iskra
