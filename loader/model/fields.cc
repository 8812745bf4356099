#include "loader/model/fields.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/status_macros.h"
#include "loader/files/file.h"
#include "loader/files/json_file.h"
#include "nlohmann/json.hpp"

namespace iskra {
namespace {

Fields::Value ToValue(const nlohmann::json& json) {
  if (json.is_null()) return {};
  if (json.is_boolean()) return json.get<bool>();
  if (json.is_number()) return json.get<double>();
  if (json.is_string()) return json.get<std::string>();
  Fields::List list;
  for (const nlohmann::json& element : json) {
    if (json.is_array() && element.is_string()) list.push_back(element.get<std::string>());
    if (json.is_array() && element.is_number()) list.push_back(element.dump());
  }
  return list;
}

Fields::Value ToValue(const GgufMetadata& metadata, std::string_view key) {
  if (const auto number = metadata.Get<double>(key); number.ok()) return *number;
  if (const auto flag = metadata.Get<bool>(key); flag.ok()) return *flag;
  if (const auto text = metadata.Get<std::string_view>(key); text.ok()) return std::string(*text);
  constexpr int kLongestList = 4096;  // Longer ones are no settings.
  Fields::List list;
  if (metadata.values().find(key)->second.count > kLongestList) return list;
  for (const float number : metadata.Get<std::vector<float>>(key).value_or(std::vector<float>()))
    list.push_back(absl::StrFormat("%.9g", number));
  for (const bool flag : metadata.Get<std::vector<bool>>(key).value_or(std::vector<bool>()))
    list.emplace_back(flag ? "1" : "0");
  return list;
}

std::string Show(const Fields::Value& value) {
  if (const auto* flag = std::get_if<bool>(&value)) return *flag ? "true" : "false";
  if (const auto* number = std::get_if<double>(&value)) return absl::StrFormat("%.10g", *number);
  if (const auto* text = std::get_if<std::string>(&value)) return Quoted(*text);
  return std::holds_alternative<Fields::List>(value) ? "a collection" : "missing";
}

}  // namespace

Fields Fields::FromGguf(const GgufMetadata& metadata, std::string_view prefix) {
  Fields fields;
  fields.path_ = metadata.path();
  fields.prefix_ = prefix;
  for (const auto& [key, unused] : metadata.values()) {
    if (key.starts_with(prefix)) fields.values_.emplace(key.substr(prefix.size()), ToValue(metadata, key));
  }
  return fields;
}

absl::StatusOr<Fields> Fields::FromJsonFile(const std::filesystem::path& path, const std::string& promoted) {
  constexpr size_t kLongestObjectName = 64;  // Each member repeats it.
  ASSIGN_OR_RETURN(nlohmann::json root, ReadJsonFile(path));
  if (!promoted.empty() && root.contains(promoted) && root[promoted].is_object()) {
    nlohmann::json inner = std::move(root[promoted]);
    for (const auto& [key, value] : inner.items()) root[key] = std::move(value);
  }
  Fields fields;
  fields.path_ = path;
  for (const auto& [key, value] : root.items()) {
    fields.values_.emplace(key, ToValue(value));
    if (!value.is_object() || key.size() > kLongestObjectName) continue;
    for (const auto& [member, inner] : value.items()) {
      fields.values_.emplace(absl::StrCat(key, ".", member), ToValue(inner));
      if (!inner.is_object() || member.size() > kLongestObjectName) continue;
      for (const auto& [last, innermost] : inner.items())
        fields.values_.emplace(absl::StrCat(key, ".", member, ".", last), ToValue(innermost));
    }
  }
  return fields;
}

bool Fields::Has(std::string_view key) const {
  const auto found = values_.find(key);
  return found != values_.end() && !std::holds_alternative<std::monostate>(found->second);
}

bool Fields::HasAnyUnder(std::string_view prefix) const {
  const auto found = values_.lower_bound(prefix);
  return found != values_.end() && found->first.starts_with(prefix);
}

std::string_view Fields::FirstOf(std::initializer_list<std::string_view> keys) const {
  return *std::find_if(keys.begin(), keys.end() - 1, [&](std::string_view key) { return Has(key); });
}

template <typename T>
std::optional<T> Fields::Get(std::string_view key, std::optional<T> fallback, std::string_view kind) {
  Ignore(key);
  if (!Has(key)) {
    if (!fallback) Fail(key, "");
    return fallback;
  }
  if (const T* value = std::get_if<T>(&values_.find(key)->second)) return *value;
  Fail(key, absl::StrCat(" instead of ", kind));
  return std::nullopt;
}

int Fields::Integer(std::string_view key, int least, int most, std::optional<int> fallback) {
  const double number = Number(key, least, most, fallback);
  if (number != std::floor(number)) Fail(key, " instead of a whole number");
  return static_cast<int>(number);
}

double Fields::Number(std::string_view key, double least, double most, std::optional<double> fallback) {
  const double number = Get(key, fallback, "a number").value_or(least);
  if (number >= least && number <= most) return number;
  Fail(key, absl::StrFormat(", but must be from %.10g to %.10g", least, most));
  return least;
}

bool Fields::Flag(std::string_view key, bool fallback) {
  return Get<bool>(key, fallback, "true or false").value_or(fallback);
}

std::string Fields::Text(std::string_view key, std::optional<std::string> fallback) {
  return Get(key, std::move(fallback), "a string").value_or("");
}

Fields::List Fields::Strings(std::string_view key) {
  return Get<List>(key, List(), "a list").value_or(List());
}

std::vector<double> Fields::Numbers(std::string_view key) {
  if (Has(key) && std::holds_alternative<double>(values_.find(key)->second))
    return {Number(key, -1e30, 1e30)};
  std::vector<double> numbers;
  for (const std::string& text : Strings(key)) {
    if (!absl::SimpleAtod(text, &numbers.emplace_back())) Fail(key, " of more than numbers");
  }
  return numbers;
}

void Fields::RefuseUnless(std::string_view key, const Value& neutral, std::string_view feature) {
  Ignore(key);
  if (Has(key) && !Holds(key, neutral)) Fail(key, absl::StrCat(": iskra does not support ", feature));
}

void Fields::RefuseUnread(std::string_view prefix) {
  for (const auto& [key, value] : values_) {
    if (key.starts_with(prefix) && !read_.contains(key) && Has(key)) {
      Fail(key, ": iskra does not implement this setting, which may change the model's results");
    }
  }
}

void Fields::Fail(std::string_view key, std::string_view rest) {
  if (!status_.ok()) return;
  const auto found = values_.find(key);
  const std::string value = Show(found == values_.end() ? Value() : found->second);
  status_ = FileError(path_, absl::StrCat(Quoted(absl::StrCat(prefix_, key)), " is ", value, rest));
}

}  // namespace iskra
