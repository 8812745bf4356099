// Reads the header of a GGUF file on the hub, and little of what follows it.
#pragma once

#include "absl/status/statusor.h"
#include "loader/files/gguf_header.h"
#include "loader/hub/hub_client.h"
#include "loader/hub/repo_listing.h"

namespace iskra {

// A damaged header gives InvalidArgument. `in_a_hurry` is as for ListRepo.
absl::StatusOr<GgufHeader> ReadRemoteHeader(const HubClient& client, const Url& url, const RemoteFile& file,
                                            bool in_a_hurry);

}  // namespace iskra
