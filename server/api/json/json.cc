#include "server/api/json/json.h"

#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "base/surrogates.h"
#include "utf8proc.h"

namespace iskra {
namespace {

// The library's own builder has no limits, and needs quadratic time for an ordered object with many keys.
class BoundedBuilder final : public Json::json_sax_t {
 public:
  bool null() override { return Add(nullptr); }
  bool boolean(bool value) override { return Add(value); }
  bool number_integer(number_integer_t value) override { return Add(value); }
  bool number_unsigned(number_unsigned_t value) override { return Add(value); }
  bool number_float(number_float_t value, const string_t& /*text*/) override { return Add(value); }
  bool string(string_t& value) override { return Add(std::move(value)); }
  bool binary(binary_t& /*value*/) override { return false; }
  bool start_array(size_t /*size*/) override { return Open(); }
  bool start_object(size_t /*size*/) override { return Open(); }

  bool key(string_t& name) override {
    open_.back().keys.push_back(name);
    return true;
  }

  bool end_array() override { return Add(Close().values); }

  bool end_object() override {
    Container members = Close();
    Json::object_t object;
    object.reserve(members.keys.size());
    absl::flat_hash_map<std::string_view, Json*> by_key;
    for (size_t i = 0; i < members.keys.size(); ++i) {
      Json*& value = by_key[members.keys[i]];
      if (value == nullptr) value = &object.emplace_back(members.keys[i], nullptr).second;
      *value = std::move(members.values[i]);
    }
    return Add(std::move(object));
  }

  bool parse_error(size_t /*position*/, const std::string& /*token*/, const Json::exception& error) override {
    constexpr size_t kMaxBytes = 240;  // The message ends with the last token, which may be a whole prompt.
    const std::string_view message = error.what();
    error_ = absl::StrCat("is not valid JSON: ", message.substr(message.find("] ") + 2, kMaxBytes));
    return false;
  }

  Json& result() { return open_.front().values.front(); }
  const std::string& error() const { return error_; }

 private:
  struct Container {
    std::vector<std::string> keys;
    Json::array_t values;
  };

  bool Add(Json value) {
    open_.back().values.push_back(std::move(value));
    if (++values_ > kMaxJsonValues) error_ = absl::StrCat("has more than ", kMaxJsonValues, " values");
    return error_.empty();
  }

  bool Open() {
    if (open_.size() > kMaxJsonDepth)
      error_ = absl::StrCat("is nested more than ", kMaxJsonDepth, " levels deep");
    open_.emplace_back();
    return error_.empty();
  }

  Container Close() {
    Container container = std::move(open_.back());
    open_.pop_back();
    return container;
  }

  std::vector<Container> open_ = std::vector<Container>(1);  // The first receives the result.
  size_t values_ = 0;
  std::string error_;
};

}  // namespace

absl::StatusOr<Json> ParseJsonObject(std::string_view text, std::string_view subject) {
  BoundedBuilder builder;
  const std::optional<std::string> mended = ReplaceLoneSurrogates(text);
  if (!Json::sax_parse(mended ? *mended : text, &builder))
    return absl::InvalidArgumentError(absl::StrCat(subject, " ", builder.error()));
  if (!builder.result().is_object())
    return absl::InvalidArgumentError(absl::StrCat(subject, " must be a JSON object"));
  return std::move(builder.result());
}

std::string Serialize(const Json& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::string DataEvent(const Json& value) { return absl::StrCat("data: ", Serialize(value), "\n\n"); }

bool IsUtf8(std::string_view bytes) {
  return utf8proc_decompose(reinterpret_cast<const uint8_t*>(bytes.data()), std::ssize(bytes), nullptr, 0,
                            {}) >= 0;
}

Json ByteList(std::string_view bytes) { return std::vector<uint8_t>(bytes.begin(), bytes.end()); }

}  // namespace iskra
