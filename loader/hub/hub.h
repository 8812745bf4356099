// Models from the Hugging Face Hub, kept in the cache that huggingface_hub also uses.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "loader/files/gguf_kind.h"
#include "loader/hub/hub_options.h"

namespace iskra {

// Asks a repository for a drafter.
struct HubDraft {
  std::filesystem::path target;  // The model to draft for, which is never the answer.
  std::vector<GgufKind> kinds;   // The preferred one first.
  bool small_model = false;      // Whether a model will do where there is none of them.
};

struct HubModel {
  std::string repo;  // The value of -hf: "org/repo" or "org/repo:quant".
  std::string file;  // The value of --hf-file, which overrides the quant; may be empty.
  std::optional<HubDraft> draft;
};

// Downloads what the cache lacks and returns the path for Checkpoint::Open. A model that iskra lacks the
// means to read is refused from its config or header, before its weights are fetched. When the hub fails, or
// with options.offline, the cache alone is used. `cancelled`, if given, is polled on the caller's thread
// several times a second; a cancelled or broken download resumes on the next call. Safe from many threads and
// processes.
absl::StatusOr<std::filesystem::path> FetchModel(const HubModel& model, const HubOptions& options,
                                                 const std::function<bool()>& cancelled = {});

struct CachedModel {
  std::string name;            // "org/repo:QUANT" for a GGUF file, "org/repo" for safetensors.
  std::filesystem::path path;  // For Checkpoint::Open.
};

// The complete language models in the cache, sorted by name. Reads headers, and opens no connection.
std::vector<CachedModel> ListCachedModels(const std::filesystem::path& cache);

// "org/repo" for a path in a download cache, else empty.
std::string RepoOfCachedModel(const std::filesystem::path& path);

}  // namespace iskra
