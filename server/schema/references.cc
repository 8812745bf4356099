#include "server/schema/references.h"

#include <algorithm>
#include <array>
#include <filesystem>
#include <stdexcept>
#include <string_view>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "server/grammar/work_budget.h"

namespace iskra::schema {
namespace {

using Json = nlohmann::ordered_json;

constexpr auto kDataKeywords = std::to_array<std::string_view>({"const", "enum", "default", "examples"});
constexpr auto kMapKeywords = std::to_array<std::string_view>(
    {"properties", "patternProperties", "dependentSchemas", "dependencies", "$defs", "definitions"});

std::string PercentDecoded(std::string_view text) {
  std::string decoded;
  for (std::string byte; !text.empty();) {
    const bool escape = text[0] == '%' && text.size() > 2 && absl::HexStringToBytes(text.substr(1, 2), &byte);
    decoded += escape ? byte[0] : text[0];
    text.remove_prefix(escape ? 3 : 1);
  }
  return decoded;
}

// The document that a reference names, and its fragment. URIs only have to compare equal, so paths will do.
std::pair<std::string, std::string> Resolved(const std::string& base, std::string_view reference) {
  const std::pair<std::string, std::string> parts = absl::StrSplit(reference, absl::MaxSplits('#', 1));
  if (parts.first.empty()) return {base, PercentDecoded(parts.second)};
  std::filesystem::path folder = std::filesystem::path(base).parent_path();
  if (parts.first.contains(':')) folder.clear();
  std::string path = parts.first;
  if (path.starts_with('/') && base.contains(":/")) {
    folder = base.substr(0, base.find('/', base.find(":/") + 2));
    path.erase(0, 1);
  }
  return {(folder / path).lexically_normal(), PercentDecoded(parts.second)};
}

}  // namespace

void References::Index(const Json& schema, std::string base, bool is_root) {
  Spend(std::ssize(base));
  if (schema.is_array()) {
    for (const Json& part : schema) Index(part, base, false);
  }
  if (!schema.is_object()) return;
  if (const auto id = schema.find("$id"); id != schema.end() && id->is_string()) {
    const auto [document, fragment] = Resolved(base, id->get_ref<const std::string&>());
    by_uri_.try_emplace(absl::StrCat(base = document, "#", fragment), &schema);
  }
  if (is_root) by_uri_.try_emplace(base + "#", &schema);
  for (const auto& [key, value] : schema.items()) {
    if (key == "$ref") bases_[&schema] = base;
    if ((key == "$anchor" || key == "$dynamicAnchor") && value.is_string())
      by_uri_.try_emplace(absl::StrCat(base, "#", value.get_ref<const std::string&>()), &schema);
    if (std::ranges::contains(kMapKeywords, key) && value.is_object()) {
      for (const Json& part : value) Index(part, base, false);
    } else if (!std::ranges::contains(kDataKeywords, key)) {
      Index(value, base, false);
    }
  }
}

const Json* References::Follow(const Json& schema) const {
  const std::string& reference = schema["$ref"].get_ref<const std::string&>();
  const auto base = bases_.find(&schema);
  const auto [document, fragment] = Resolved(base == bases_.end() ? "/" : base->second, reference);
  if (const auto named = by_uri_.find(absl::StrCat(document, "#", fragment)); named != by_uri_.end())
    return named->second;
  const auto root = by_uri_.find(document + "#");
  if (root == by_uri_.end()) return nullptr;
  try {
    return &root->second->at(Json::json_pointer(fragment));
  } catch (const Json::exception&) {
    throw std::invalid_argument(absl::StrCat("its $ref ", Json(reference).dump(), " names nothing"));
  }
}

}  // namespace iskra::schema
