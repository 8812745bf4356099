#include "loader/model/model_files.h"

#include <algorithm>
#include <system_error>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "loader/files/safetensors.h"
#include "loader/quantized/quantized.h"

namespace iskra {
namespace {

constexpr std::string_view kArchitectureKey = "general.architecture";

void AddIdentities(ModelFiles& files) {
  for (const std::shared_ptr<const File>& file : files.tensors.files())
    files.identity.push_back(file->identity());
}

absl::StatusOr<ModelFiles> OpenGgufFiles(const std::filesystem::path& path) {
  ASSIGN_OR_RETURN(Gguf gguf, ReadGguf(path));
  Fields general = Fields::FromGguf(gguf.metadata, "general.");
  general.RefuseUnless("type", std::string("model"),
                       "adapters, projectors and other companion files as a model");
  RETURN_IF_ERROR(general.status());
  if (gguf.weights.tensors().empty())
    return FileError(path, "it has no tensors, only metadata or a vocabulary");
  ASSIGN_OR_RETURN(const std::string_view architecture,
                   gguf.metadata.Get<std::string_view>(kArchitectureKey));
  ASSIGN_OR_RETURN(const Family* family,
                   InFile(path, FindFamily(&Family::name, kArchitectureKey, architecture)));
  return GgufAsFamily(std::move(gguf), *family);
}

absl::StatusOr<ModelFiles> OpenFolderFiles(const std::filesystem::path& folder, const std::string& file,
                                           bool with_mtp) {
  const std::filesystem::path config = folder / "config.json";
  if (!FileExists(config)) {
    return FileError(
        folder,
        "the folder has no config.json, which safetensors need; for a GGUF model, name the file itself");
  }
  // The config is part of the identity, as it decides what the weights compute.
  ASSIGN_OR_RETURN(const std::shared_ptr<const File> opened, File::Open(config));
  ModelFiles files{.path = folder, .identity = {opened->identity()}};
  ASSIGN_OR_RETURN(files.fields, Fields::FromJsonFile(config));
  const std::string model_type = files.fields.Text("model_type");
  RETURN_IF_ERROR(files.fields.status());
  ASSIGN_OR_RETURN(files.family, InFile(config, FindFamily(&Family::model_type, "model_type", model_type)));
  files.tied = files.fields.Flag("tie_word_embeddings", files.family->tied);
  if (files.family->nested) {
    ASSIGN_OR_RETURN(files.fields, Fields::FromJsonFile(config, "text_config"));
    files.tied |= files.fields.Flag("tie_word_embeddings", false);
  }
  ASSIGN_OR_RETURN(const TensorFiles raw, ReadSafetensors(folder, file));
  files.has_cache_scales = std::ranges::any_of(raw.tensors(), IsCacheScale);
  ASSIGN_OR_RETURN(files.tensors, DecodeQuantized(folder, raw, [&](std::string_view name) {
                     return files.family->PassesOver(name) && !(with_mtp && name.contains("mtp."));
                   }));
  AddIdentities(files);
  return files;
}

}  // namespace

absl::StatusOr<ModelFiles> OpenModelFiles(const std::filesystem::path& path, bool with_mtp) {
  std::error_code error;
  if (std::filesystem::is_directory(path, error)) return OpenFolderFiles(path, "", with_mtp);
  if (path.extension() != ".safetensors") return OpenGgufFiles(path);
  RETURN_IF_ERROR(File::Open(path).status());
  return OpenFolderFiles(path.has_parent_path() ? path.parent_path() : ".", path.filename().string(),
                         with_mtp);
}

absl::StatusOr<ModelFiles> GgufAsFamily(Gguf gguf, const Family& family) {
  ASSIGN_OR_RETURN(const std::string_view architecture,
                   gguf.metadata.Get<std::string_view>(kArchitectureKey));
  ModelFiles files{gguf.metadata.path(), &family,
                   Fields::FromGguf(gguf.metadata, absl::StrCat(architecture, ".")), std::move(gguf.weights),
                   std::move(gguf.metadata)};
  AddIdentities(files);
  return files;
}

}  // namespace iskra
