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

std::filesystem::path FolderOf(const std::filesystem::path& path) {
  std::error_code error;
  if (std::filesystem::is_directory(path, error)) return path;
  return path.has_parent_path() ? path.parent_path() : ".";
}

// `path` is the folder, or a file in it.
absl::StatusOr<ModelFiles> OpenConfig(const std::filesystem::path& path, const std::string& promoted = "") {
  const std::filesystem::path folder = FolderOf(path);
  if (folder != path) RETURN_IF_ERROR(File::Open(path).status());
  const std::filesystem::path config = folder / "config.json";
  if (!FileExists(config)) {
    return FileError(
        folder,
        "the folder has no config.json, which safetensors need; for a GGUF model, name the file itself");
  }
  // The config is part of the identity, as it decides what the weights compute.
  ASSIGN_OR_RETURN(const std::shared_ptr<const File> opened, File::Open(config));
  ModelFiles files{.path = folder, .identity = {opened->identity()}};
  ASSIGN_OR_RETURN(files.fields, Fields::FromJsonFile(config, promoted));
  return files;
}

absl::StatusOr<ModelFiles> WithSafetensors(ModelFiles files, const std::filesystem::path& path,
                                           bool with_mtp) {
  ASSIGN_OR_RETURN(const TensorFiles raw,
                   ReadSafetensors(files.path, path == files.path ? "" : path.filename().string()));
  files.has_cache_scales = std::ranges::any_of(raw.tensors(), IsCacheScale);
  ASSIGN_OR_RETURN(files.tensors, DecodeQuantized(files.path, raw, [&](std::string_view name) {
                     return files.family->PassesOver(name) && !(with_mtp && name.contains("mtp."));
                   }));
  AddIdentities(files);
  return files;
}

}  // namespace

bool NamesSafetensors(const std::filesystem::path& path) {
  return path.extension() == ".safetensors" || FolderOf(path) == path;
}

absl::StatusOr<ModelFiles> OpenModelConfig(const std::filesystem::path& path) {
  ASSIGN_OR_RETURN(ModelFiles files, OpenConfig(path));
  const std::filesystem::path config = files.fields.path();
  const std::string model_type = files.fields.Text("model_type");
  RETURN_IF_ERROR(files.fields.status());
  ASSIGN_OR_RETURN(files.family, InFile(config, FindFamily(&Family::model_type, "model_type", model_type)));
  files.tied = files.fields.Flag("tie_word_embeddings", files.family->tied);
  if (files.family->nested) {
    ASSIGN_OR_RETURN(files.fields, Fields::FromJsonFile(config, "text_config"));
    files.tied |= files.fields.Flag("tie_word_embeddings", false);
  }
  return files;
}

absl::StatusOr<ModelFiles> OpenModelFiles(const std::filesystem::path& path, bool with_mtp) {
  if (!NamesSafetensors(path)) return OpenGgufFiles(path);
  ASSIGN_OR_RETURN(ModelFiles files, OpenModelConfig(path));
  return WithSafetensors(std::move(files), path, with_mtp);
}

absl::StatusOr<Fields> ReadConfig(const std::filesystem::path& path) {
  ASSIGN_OR_RETURN(ModelFiles files, OpenConfig(path));
  return std::move(files.fields);
}

absl::StatusOr<ModelFiles> SafetensorsAsFamily(const std::filesystem::path& path, const Family& family,
                                               const std::string& promoted) {
  ASSIGN_OR_RETURN(ModelFiles files, OpenConfig(path, promoted));
  files.family = &family;
  return WithSafetensors(std::move(files), path, /*with_mtp=*/false);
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
