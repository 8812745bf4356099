#include "server/jinja/values/from_json.h"

#include "base/surrogates.h"
#include "nlohmann/json.hpp"

namespace iskra::jinja {
namespace {

using Json = nlohmann::ordered_json;

constexpr size_t kMaxDepth = 256;

Value UserString(std::string_view bytes) { return Value::String(bytes, Origin::kUser); }

Value Unsigned(uint64_t number) {
  if (number > INT64_MAX) return Value::LongInt(static_cast<double>(number), absl::StrCat(number));
  return Value::Int(static_cast<int64_t>(number), Origin::kUser);
}

absl::Status TooDeep() {
  return absl::InvalidArgumentError(absl::StrCat("JSON is nested more than ", kMaxDepth, " levels deep"));
}

Value Convert(const Json& json, size_t depth, bool& too_deep) {
  if (json.is_string()) return UserString(json.get_ref<const std::string&>());
  if (json.is_boolean()) return Value::Bool(json.get<bool>());
  if (json.is_number_unsigned()) return Unsigned(json.get<uint64_t>());
  if (json.is_number_integer()) return Value::Int(json.get<int64_t>(), Origin::kUser);
  if (json.is_number_float()) return Value::Float(json.get<double>(), Origin::kUser);
  if (!json.is_structured()) return Value::None();
  if (depth == kMaxDepth) {
    too_deep = true;
    return Value::None();
  }
  if (json.is_array()) {
    List items;
    items.reserve(json.size());
    for (const Json& item : json) items.push_back(Convert(item, depth + 1, too_deep));
    return Value(std::move(items));
  }
  Dict entries;
  for (const auto& [key, item] : json.get_ref<const Json::object_t&>()) {
    entries.Set(UserString(key), Convert(item, depth + 1, too_deep));
  }
  return Value(std::move(entries));
}

// Builds values straight from the parser's events: ordered_json would take quadratic time on a large object.
class Builder final : public nlohmann::json_sax<Json> {
 public:
  bool null() override { return Add(Value::None()); }
  bool boolean(bool value) override { return Add(Value::Bool(value)); }
  bool number_integer(int64_t value) override { return Add(Value::Int(value, Origin::kUser)); }
  bool number_unsigned(uint64_t value) override { return Add(Unsigned(value)); }
  bool number_float(double value, const std::string& digits) override {
    const bool whole = digits.find_first_of(".eE") == kEnd;
    return Add(whole ? Value::LongInt(value, digits) : Value::Float(value, Origin::kUser));
  }
  bool string(std::string& value) override { return Add(UserString(value)); }
  bool binary(binary_t& /*value*/) override { return false; }
  bool key(std::string& value) override { return string(value); }
  bool start_array(size_t /*size*/) override { return Open(); }
  bool start_object(size_t /*size*/) override { return Open(); }
  bool end_array() override { return Add(Value(Close())); }
  bool end_object() override {
    List flat = Close();
    Dict entries;
    for (size_t i = 0; i < flat.size(); i += 2) entries.Set(std::move(flat[i]), std::move(flat[i + 1]));
    return Add(Value(std::move(entries)));
  }
  bool parse_error(size_t position, const std::string& /*token*/, const Json::exception& /*error*/) override {
    status_ = absl::InvalidArgumentError(absl::StrCat("invalid JSON at byte ", position));
    return false;
  }

  absl::StatusOr<Value> Result() const {
    if (!status_.ok()) return status_;
    return open_.front().front();
  }

 private:
  bool Add(Value value) {
    open_.back().push_back(std::move(value));
    return true;
  }
  bool Open() {
    if (open_.size() > kMaxDepth) status_ = TooDeep();
    open_.emplace_back();
    return status_.ok();
  }
  List Close() {
    List items = std::move(open_.back());
    open_.pop_back();
    return items;
  }

  std::vector<List> open_{
      1};  // The root, then each unfinished container. An object alternates keys and values.
  absl::Status status_;
};

}  // namespace

absl::StatusOr<Value> FromJson(const Json& json) {
  bool too_deep = false;
  Value value = Convert(json, 0, too_deep);
  if (too_deep) return TooDeep();
  return value;
}

absl::StatusOr<Value> ParseJson(std::string_view text) {
  Budget::Spend(text.size());
  Builder builder;
  const std::optional<std::string> mended = ReplaceLoneSurrogates(text);
  Json::sax_parse(mended ? *mended : text, &builder);
  return builder.Result();
}

}  // namespace iskra::jinja
