// Finds what a $ref names, within its own document.
#pragma once

#include <string>

#include "absl/container/flat_hash_map.h"
#include "nlohmann/json.hpp"

namespace iskra::schema {

class References {
 public:
  // The document must outlive it.
  explicit References(const nlohmann::ordered_json& root) { Index(root, "/", true); }

  // Follows the $ref of `schema`, by $id, $anchor and JSON Pointer. Null if it names another document. Throws
  // if it names a missing part of this one.
  const nlohmann::ordered_json* Follow(const nlohmann::ordered_json& schema) const;

 private:
  void Index(const nlohmann::ordered_json& schema, std::string base, bool is_root);

  absl::flat_hash_map<std::string, const nlohmann::ordered_json*> by_uri_;
  absl::flat_hash_map<const nlohmann::ordered_json*, std::string> bases_;  // Of the schemas with a $ref.
};

}  // namespace iskra::schema
