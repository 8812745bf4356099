// The JSON types that the parts of one JSON Schema allow.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "nlohmann/json_fwd.hpp"

namespace iskra {

// References may form cycles and long chains, and may double at each level. So nothing here recurses, and
// each part is looked at once.
class SchemaTypes {
 public:
  using Schema = nlohmann::ordered_json;

  // A null if `object` has no such member, or is no object.
  static const Schema& Member(const Schema& object, std::string_view key);

  explicit SchemaTypes(const Schema& root);

  // The parts that must all hold where `schema` does: its reference and its `allOf`.
  std::vector<const Schema*> Conjuncts(const Schema& schema) const;

  // A set of JsonType, which is never empty.
  uint8_t Of(const Schema& schema) const;

 private:
  // Allows those of its `own` types that `needed` of its children allow.
  struct Node {
    uint8_t own = 0;
    uint8_t granted = 0;  // Whatever the children say.
    uint8_t types = 0;
    size_t needed = 0;
    std::vector<size_t> parents;
  };

  void Index();
  void Link(const Schema& schema);
  void Solve();
  const Schema* Resolve(std::string_view reference) const;

  const Schema& root_;
  std::vector<const Schema*> objects_;  // nodes_ begins with theirs.
  absl::flat_hash_map<const Schema*, size_t> indices_;
  absl::flat_hash_map<std::pair<const Schema*, std::string_view>, const Schema*> members_;
  absl::flat_hash_map<std::string, const Schema*> anchors_;  // By $id, and by "#" and $anchor.
  std::vector<Node> nodes_;
};

}  // namespace iskra
