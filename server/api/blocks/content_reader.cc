#include "server/api/blocks/content_reader.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "server/api/blocks/block_request.h"
#include "spdlog/spdlog.h"

namespace iskra {
namespace {

constexpr std::string_view kImage = "An image";
constexpr std::string_view kFile = "A file";

// Each type of part with what a note calls it.
constexpr std::pair<std::string_view, std::string_view> kMedia[] = {{"image", kImage},
                                                                    {"image_url", kImage},
                                                                    {"input_image", kImage},
                                                                    {"input_audio", "A recording"},
                                                                    {"audio_url", "A recording"},
                                                                    {"input_video", "A video"},
                                                                    {"video_url", "A video"},
                                                                    {"container_upload", kFile},
                                                                    {"encrypted_content", "Encrypted text"}};

std::string_view StringField(const Json& object, std::string_view name) {
  const auto field = object.find(name);
  if (field == object.end() || !field->is_string()) return "";
  return field->get_ref<const std::string&>();
}

bool HoldsResult(const Json& message) {
  const std::string_view role = StringField(message, "role");
  if (role == "tool" || role == "function" || StringField(message, "type").ends_with("_output")) return true;
  const auto content = message.find("content");
  return content != message.end() && std::any_of(content->begin(), content->end(), [](const Json& part) {
           return StringField(part, "type") == "tool_result";
         });
}

// The last user message, unless tools have answered since or just before. The chat API has no place for a
// picture in a result, so agents put it in a user message that follows.
std::optional<size_t> FindQuestion(const Json& messages) {
  std::optional<size_t> question;
  for (size_t i = messages.size(); i-- > 0;) {
    if (HoldsResult(messages[i])) return std::nullopt;
    const std::string_view role = StringField(messages[i], "role");
    if (question && role != "system" && role != "developer") break;
    if (role == "user") question = i;
  }
  return question;
}

// The bytes of "data:text/...;base64,..." if they are text. JSON counts as text.
std::optional<std::string> TextOfDataUrl(std::string_view url) {
  const std::string_view header = url.substr(0, url.find(','));
  if (!absl::StartsWithIgnoreCase(header, "data:text/") && !header.starts_with("data:application/json"))
    return std::nullopt;
  std::string text;
  if (!header.ends_with(";base64") ||
      !absl::Base64Unescape(absl::StripPrefix(url.substr(header.size()), ","), &text) || !IsUtf8(text)) {
    return std::nullopt;
  }
  return text;
}

// The fields that say what a text is, each on a line before it.
std::string Headed(RequestFields& part, std::initializer_list<std::string_view> names,
                   std::string_view body) {
  std::string text;
  for (const std::string_view name : names) AppendLine(part.String(name).value_or(""), text);
  AppendLine(body, text);
  return text;
}

}  // namespace

void ContentReader::ForEachMessage(RequestFields& fields, std::string_view name,
                                   absl::FunctionRef<void(RequestFields&, ContentReader&)> read) {
  const Json* messages = fields.Find(name);
  if (messages == nullptr || messages->empty()) {
    fields.Fail(name, "is required, and must not be empty");
    return;
  }
  const std::optional<size_t> question = messages->is_array() ? FindQuestion(*messages) : std::nullopt;
  ContentReader reader;
  size_t index = 0;
  ForEachObject(fields, name, [&](RequestFields& message) {
    reader.in_question_ = index++ == question;
    read(message, reader);
  });
  if (reader.notes_ > 0 && fields.status().ok()) {
    spdlog::info("the model takes only text, so it gets a note in place of each image or file ({})",
                 reader.notes_);
  }
}

std::string ContentReader::PartText(RequestFields& part) {
  const std::string type = part.String("type").value_or("text");
  if (type.ends_with("text")) return RequiredString(part, "text");
  if (type == "refusal") return RequiredString(part, "refusal");
  if (type == "search_result") return Headed(part, {"title", "source"}, JoinedText(part, "content"));
  if (type == "document") return DocumentText(part);
  if (type == "file") return FileText(part, "file.");
  if (type == "input_file") return FileText(part, "");
  for (const auto& [media, what] : kMedia) {
    if (type == media) return MediaText(part, what);
  }
  constexpr size_t kMaxShownBytes = 64;
  part.Fail("type", absl::StrCat("is not supported: ", type.substr(0, kMaxShownBytes)));
  return "";
}

std::string ContentReader::JoinedText(RequestFields& fields, std::string_view name) {
  std::string text;
  ForEachBlock(fields, name, [&](RequestFields& part) { AppendLine(PartText(part), text); });
  return text;
}

// Every part that is not text comes here. A client sends its history again with each turn, so a refusal
// anywhere but in the question would end the conversation for good.
std::string ContentReader::MediaText(RequestFields& part, std::string_view what) {
  if (in_question_) {
    // Claude Code joins the user's next message to this one, and drops the part only on reading these words.
    const std::string type = RequiredString(part, "type");
    const char* sign = what == kImage       ? " (could not process image)"
                       : type == "document" ? " (could not process PDF)"
                                            : "";
    part.Fail("type", absl::StrCat("is ", type, ", but the model takes only text", sign));
  }
  ++notes_;
  return absl::StrCat("[", what, " was left out here, because this model takes only text.]");
}

std::string ContentReader::DocumentText(RequestFields& part) {
  const auto headed = [&](std::string_view body) { return Headed(part, {"title", "context"}, body); };
  const std::optional<std::string> source = part.String("source.type");
  if (source == "text") return headed(RequiredString(part, "source.data"));
  if (source == "content") return headed(JoinedText(part, "source.content"));
  const std::optional<std::string> text =
      TextOfDataUrl(absl::StrCat("data:", part.String("source.media_type").value_or(""), ";base64,",
                                 part.String("source.data").value_or("")));
  return headed(text ? *text : MediaText(part, kFile));
}

std::string ContentReader::FileText(RequestFields& part, std::string_view path) {
  const std::optional<std::string> text =
      part.String(absl::StrCat(path, "file_data")).and_then(TextOfDataUrl);
  return Headed(part, {absl::StrCat(path, "filename")}, text ? *text : MediaText(part, kFile));
}

}  // namespace iskra
