// Checks the key that a request carries.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "server/http/message.h"

namespace iskra {

class ApiKeys {
 public:
  // Without keys every request passes.
  explicit ApiKeys(const std::vector<std::string>& keys);

  // Reads "Authorization: Bearer KEY" and "X-Api-Key: KEY". The time taken says nothing about the keys.
  // Gives the 32-byte digest of the key that let the request in, or no bytes if none is needed.
  absl::StatusOr<std::string> Check(const HttpRequest& request) const;

 private:
  bool Contains(std::string_view key) const;

  std::vector<std::string> digests_;  // Comparing SHA-256 digests hides the keys' lengths too.
};

}  // namespace iskra
