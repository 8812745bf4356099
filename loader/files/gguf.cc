#include "loader/files/gguf.h"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/status_macros.h"
#include "loader/files/gguf_adjustments.h"
#include "loader/files/gguf_header.h"

namespace iskra {
namespace {

// Names for messages about types that the format table lacks.
constexpr auto kOtherTypes = std::to_array<std::pair<int, std::string_view>>({
    {9, "Q8_1"},
    {15, "Q8_K"},
    {24, "I8"},
    {25, "I16"},
    {26, "I32"},
    {27, "I64"},
    {28, "F64"},
    {31, "Q4_0_4_4"},
    {32, "Q4_0_4_8"},
    {33, "Q4_0_8_8"},
});

// Only DeepSeek's tables of experts hold integers.
constexpr Format kTableFormat{"I32", 26, "", 1, 4};

bool IsExpertTable(const GgufTensorEntry& entry) {
  return entry.type == kTableFormat.gguf_type && entry.name.ends_with(".ffn_gate_tid2eid.weight");
}

absl::Status UnsupportedType(const std::filesystem::path& path, const GgufTensorEntry& entry) {
  const int type = entry.type;
  const auto* known = std::ranges::find(kOtherTypes, type, &std::pair<int, std::string_view>::first);
  const std::string name = known == kOtherTypes.end() ? absl::StrCat("the unknown type ", type)
                                                      : absl::StrCat("the type ", known->second);
  std::vector<std::string_view> supported;
  for (const Format& format : AllFormats()) {
    if (format.gguf_type != kNoGgufType) supported.push_back(format.name);
  }
  return FileError(path, absl::StrCat("tensor ", Quoted(entry.name), " has ", name,
                                      "; the supported types are ", absl::StrJoin(supported, ", ")));
}

struct DataLayout {
  int64_t start = 0;
  int64_t alignment = 0;

  int64_t Pad(int64_t offset) const { return (offset + alignment - 1) / alignment * alignment; }
};

absl::StatusOr<DataLayout> FindDataLayout(const GgufHeader& header) {
  DataLayout layout;
  ASSIGN_OR_RETURN(layout.alignment, header.metadata.Get<int64_t>("general.alignment", 32));
  if (layout.alignment > (1 << 30) || layout.alignment < 1 ||
      !std::has_single_bit(static_cast<uint64_t>(layout.alignment))) {
    return FileError(header.metadata.path(), absl::StrCat("'general.alignment' is ", layout.alignment,
                                                          " instead of a small power of two"));
  }
  layout.start = layout.Pad(header.bytes);
  return layout;
}

// Older Bonsai files store PQ2_0 under the id of Q2_0, and only the sizes tell the two apart.
const Format* FindOlderFormat(int type) {
  const Format* format = FindGgufFormat(type);
  return format == FindFormat("Q2_0") ? FindFormat("PQ2_0") : format;
}

// Tensors follow one another in the order of the table, as ggml also demands. It stops at the first that does
// not.
absl::Status PlaceTensors(const std::shared_ptr<const File>& file, const GgufHeader& header,
                          const DataLayout& layout, const Format* (*find_format)(int),
                          std::vector<StoredTensor>& tensors) {
  int64_t offset = 0;
  for (const GgufTensorEntry& entry : header.tensors) {
    StoredTensor tensor = {entry.name, find_format(entry.type), entry.shape, file, layout.start + offset};
    if (IsExpertTable(entry)) tensor.format = &kTableFormat;
    if (tensor.format == nullptr) return UnsupportedType(file->path(), entry);
    RETURN_IF_ERROR(CheckTensorShape(tensor));
    if (std::cmp_not_equal(entry.offset, offset)) {
      return TensorError(tensor, absl::StrCat("has the offset ", entry.offset, " instead of ", offset,
                                              ": the file is damaged"));
    }
    offset = layout.Pad(offset + tensor.bytes());
    tensors.push_back(std::move(tensor));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<StoredTensor>> FindTensors(const std::shared_ptr<const File>& file,
                                                      const GgufHeader& header, const DataLayout& layout) {
  std::vector<StoredTensor> tensors;
  std::vector<StoredTensor> older;
  absl::Status status = PlaceTensors(file, header, layout, FindGgufFormat, tensors);
  const absl::Status older_status = PlaceTensors(file, header, layout, FindOlderFormat, older);
  // If the offsets agree with both packings, the file's length decides.
  const bool older_fits = status.ok() && older_status.ok() && !older.empty() &&
                          !CheckTensorEnd(tensors.back()).ok() &&
                          layout.Pad(older.back().offset + older.back().bytes()) >= file->size();
  if (older.size() > tensors.size() || older_fits) {
    tensors = std::move(older);
    status = older_status;
  }
  for (const StoredTensor& tensor : tensors) RETURN_IF_ERROR(CheckTensorEnd(tensor));
  RETURN_IF_ERROR(status);
  return tensors;
}

absl::StatusOr<GgufMetadata> AddPart(const std::filesystem::path& path, TensorFiles& weights) {
  ASSIGN_OR_RETURN(const std::shared_ptr<const File> file, File::Open(path));
  ASSIGN_OR_RETURN(GgufHeader header, ReadGgufHeader(*file));
  ASSIGN_OR_RETURN(const DataLayout layout, FindDataLayout(header));
  ASSIGN_OR_RETURN(std::vector<StoredTensor> tensors, FindTensors(file, header, layout));
  RETURN_IF_ERROR(weights.Add(file, std::move(tensors)));
  return std::move(header.metadata);
}

absl::Status CheckPartNumber(const GgufMetadata& metadata, int part, int parts) {
  ASSIGN_OR_RETURN(const int64_t number, metadata.Get<int64_t>("split.no"));
  ASSIGN_OR_RETURN(const int64_t count, metadata.Get<int64_t>("split.count"));
  if (number == part - 1 && count == parts) return absl::OkStatus();
  return FileError(metadata.path(),
                   absl::StrCat("its name says part ", part, " of ", parts, ", but 'split.no' is ", number,
                                " and 'split.count' is ", count));
}

absl::Status AddLaterParts(Gguf& gguf) {
  const std::filesystem::path& path = gguf.metadata.path();
  const std::optional<GgufSplitName> name = GgufSplitName::Parse(path.filename().string());
  if (!name) {
    return FileError(
        path,
        "it is a part of a split model ('split.count'), so its name must end like -00001-of-00002.gguf");
  }
  RETURN_IF_ERROR(CheckPartNumber(gguf.metadata, name->part, name->parts));
  if (name->part != 1) {
    return FileError(
        path, absl::StrCat("it is a later part of a split model; name the first, ", name->NameOfPart(1)));
  }
  for (int part = 2; part <= name->parts; ++part) {
    ASSIGN_OR_RETURN(const GgufMetadata metadata,
                     AddPart(path.parent_path() / name->NameOfPart(part), gguf.weights));
    RETURN_IF_ERROR(CheckPartNumber(metadata, part, name->parts));
  }
  const int64_t found = std::ssize(gguf.weights.tensors());
  ASSIGN_OR_RETURN(const int64_t declared, gguf.metadata.Get("split.tensors.count", found));
  if (declared == found) return absl::OkStatus();
  return FileError(path, absl::StrCat("'split.tensors.count' is ", declared, ", but the parts hold ", found));
}

}  // namespace

absl::StatusOr<Gguf> ReadGguf(const std::filesystem::path& path) {
  Gguf gguf;
  ASSIGN_OR_RETURN(gguf.metadata, AddPart(path, gguf.weights));
  ASSIGN_OR_RETURN(const int64_t parts, gguf.metadata.Get<int64_t>("split.count", 1));
  if (parts > 1) RETURN_IF_ERROR(AddLaterParts(gguf));  // A merged file keeps the key, set to 0.
  ASSIGN_OR_RETURN(gguf.weights, AdjustGgufTensors(gguf.metadata, gguf.weights));
  return gguf;
}

absl::StatusOr<GgufMetadata> ReadGgufMetadata(const std::filesystem::path& path) {
  ASSIGN_OR_RETURN(const std::shared_ptr<const File> file, File::Open(path));
  ASSIGN_OR_RETURN(GgufHeader header, ReadGgufHeader(*file));
  return std::move(header.metadata);
}

absl::Status CheckGgufTypes(const GgufHeader& header) {
  for (const GgufTensorEntry& entry : header.tensors) {
    if (FindGgufFormat(entry.type) == nullptr && !IsExpertTable(entry))
      return UnsupportedType(header.metadata.path(), entry);
  }
  return absl::OkStatus();
}

std::optional<GgufSplitName> GgufSplitName::Parse(std::string_view name) {
  constexpr size_t kSuffixBytes = std::string_view("-00001-of-00002.gguf").size();
  if (name.size() < kSuffixBytes) return std::nullopt;
  GgufSplitName split = {.stem = std::string(name.substr(0, name.size() - kSuffixBytes))};
  const std::string_view suffix = name.substr(split.stem.size());
  if (!absl::SimpleAtoi(suffix.substr(1, 5), &split.part) ||
      !absl::SimpleAtoi(suffix.substr(10, 5), &split.parts) || split.part < 1 || split.part > split.parts ||
      split.NameOfPart(split.part) != name) {
    return std::nullopt;
  }
  return split;
}

std::string GgufSplitName::NameOfPart(int number) const {
  return absl::StrFormat("%s-%05d-of-%05d.gguf", stem, number, parts);
}

}  // namespace iskra
