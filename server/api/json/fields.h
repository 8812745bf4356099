// Reads the fields of a request, with errors that name them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "server/api/json/json.h"

namespace iskra {

// Null means absent. A bad field reads as absent too, and the first such error is kept for status().
class RequestFields {
 public:
  explicit RequestFields(Json object) : object_(std::move(object)) {}

  // A name with a dot, such as "stream_options.include_usage", is a field of a field.
  Json* Find(std::string_view name);

  std::optional<bool> Bool(std::string_view name);
  std::optional<std::string> String(std::string_view name);
  std::optional<float> Number(std::string_view name, double min, double max);
  // Without a `max`, larger values are clamped.
  std::optional<int> Integer(std::string_view name, int min, std::optional<int> max = std::nullopt);
  std::vector<int32_t> TokenIds(std::string_view name, size_t max_count);

  // These move the value out, and give null for an absent one.
  Json TakeArray(std::string_view name);
  Json TakeObject(std::string_view name);

  // What is left of the whole object.
  Json TakeAll() { return std::move(object_); }

  // Records "NAME PROBLEM".
  void Fail(std::string_view name, std::string_view problem);
  const absl::Status& status() const { return status_; }

 private:
  Json* FindOfKind(std::string_view name, bool (Json::*is_kind)() const noexcept, std::string_view kind);

  Json object_;
  absl::Status status_;
};

// Nothing unless `value` is a whole number that can be a token id. The vocabulary is checked later.
std::optional<int32_t> AsTokenId(const Json& value);

}  // namespace iskra
