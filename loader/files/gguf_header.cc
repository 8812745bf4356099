#include "loader/files/gguf_header.h"

#include <algorithm>
#include <iterator>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"

namespace iskra {
namespace {

// Far above what published models have. They bound what a damaged count can allocate.
constexpr int64_t kMaxGgufHeaderBytes = int64_t{256} << 20;
constexpr uint64_t kMaxArrayElements = 1 << 24;
constexpr uint64_t kMaxEntries = 1 << 17;
constexpr uint64_t kMaxNameBytes = 65535;

constexpr std::string_view kMagic = "GGUF";
constexpr uint64_t kMaxRank = 4;
constexpr int64_t kUsualHeaderBytes = 16 << 20;
constexpr int64_t kReadAheadBytes = 128 << 10;

// Reads the file front to back, and keeps what it has read for GgufMetadata. The first failure sticks, and
// reads then give zeros, which lets the loop over a vocabulary run without a status per token.
class HeaderParser {
 public:
  explicit HeaderParser(const GgufSource& source) : source_(source) {
    bytes_.reserve(std::min(source.size, kUsualHeaderBytes));  // Pages cost nothing until they are touched.
  }

  absl::StatusOr<GgufHeader> Parse() {
    if (source_.size < 4 || Text(4) != kMagic)
      return status_.ok() ? FileError(source_.path, "not a GGUF file") : status_;
    CheckVersion(Number<uint32_t>());
    const uint64_t tensor_count = Count<uint64_t>("tensor count", kMaxEntries);
    const uint64_t key_count = Count<uint64_t>("key count", kMaxEntries);
    GgufMetadata::Values values;
    for (uint64_t i = 0; i < key_count && status_.ok(); ++i) {
      std::string key = Name("key", i);
      if (!values.emplace(std::move(key), Value()).second) Fail("it occurs twice");
    }
    GgufHeader header;
    for (uint64_t i = 0; i < tensor_count && status_.ok(); ++i) header.tensors.push_back(Tensor(i));
    RETURN_IF_ERROR(status_);
    header.bytes = position_;
    bytes_.resize(position_);
    header.metadata = GgufMetadata(source_.path, std::move(bytes_), std::move(values));
    return header;
  }

 private:
  void Fail(std::string_view message) {
    status_.Update(FileError(source_.path, absl::StrCat(place_, ": ", message)));
  }

  void CheckVersion(uint32_t version) {
    if (version != 0 && version % 65536 == 0) Fail("big-endian GGUF files are not supported");
    if (version != 2 && version != 3)
      Fail(absl::StrCat("GGUF version ", version, " is not supported, only 2 and 3"));
  }

  bool Extend(uint64_t count) {
    if (!status_.ok()) return false;
    if (count > static_cast<uint64_t>(source_.size - position_)) {
      Fail(absl::StrCat("needs ", count, " bytes at byte ", position_, " of ", source_.size,
                        ": the file is truncated or damaged"));
      return false;
    }
    const int64_t needed = position_ + static_cast<int64_t>(count);
    if (needed > kMaxGgufHeaderBytes) {
      Fail(absl::StrCat("the header would exceed ", ReadableBytes(kMaxGgufHeaderBytes),
                        ": the file is damaged"));
      return false;
    }
    const int64_t have = std::ssize(bytes_);
    const int64_t size = std::min({needed + kReadAheadBytes, source_.size, kMaxGgufHeaderBytes});
    bytes_.resize(size);
    status_ = source_.read(have, {reinterpret_cast<uint8_t*>(bytes_.data() + have), bytes_.size() - have});
    return status_.ok();
  }

  // Valid until the next read.
  std::string_view Text(uint64_t count) {
    if (count > bytes_.size() - position_ && !Extend(count)) return {};
    return {bytes_.data() + std::exchange(position_, position_ + static_cast<int64_t>(count)), count};
  }

  template <typename T>
  T Number() {
    T value = 0;
    const std::string_view bytes = Text(sizeof(T));
    bytes.copy(reinterpret_cast<char*>(&value), sizeof(T));
    return value;
  }

  template <typename T>
  T Count(std::string_view what, uint64_t limit) {
    const T count = Number<T>();
    if (count <= limit) return count;
    Fail(absl::StrCat("impossible ", what, " ", count, ": the file is damaged"));
    return 0;
  }

  // Errors from here on name the entry.
  std::string Name(std::string_view kind, uint64_t index) {
    place_ = absl::StrCat(kind, " number ", index + 1);
    std::string name(Text(Count<uint64_t>("name length", kMaxNameBytes)));
    place_ = absl::StrCat(kind, " ", Quoted(name));
    return name;
  }

  GgufType Type() {
    return static_cast<GgufType>(Count<uint32_t>("value type", static_cast<int>(GgufType::kF64)));
  }

  GgufValue Value() {
    GgufValue value = {.type = Type()};
    if (value.type == GgufType::kArray) {
      value.is_array = true;
      value.type = Type();
      value.count = static_cast<int64_t>(Count<uint64_t>("array length", kMaxArrayElements));
      if (value.type == GgufType::kArray) Fail("arrays of arrays are not supported");
    }
    value.offset = position_;
    if (value.type == GgufType::kString) {
      for (int64_t i = 0; i < value.count && status_.ok(); ++i) Text(Number<uint64_t>());
    } else {
      Text(value.count * GgufTypeBytes(value.type));
    }
    return value;
  }

  GgufTensorEntry Tensor(uint64_t index) {
    GgufTensorEntry tensor = {.name = Name("tensor", index)};
    tensor.shape.resize(Count<uint32_t>("rank", kMaxRank));
    for (int64_t& size : tensor.shape) size = Number<int64_t>();
    std::ranges::reverse(tensor.shape);
    tensor.type = Number<int32_t>();
    tensor.offset = Number<uint64_t>();
    return tensor;
  }

  const GgufSource& source_;
  std::string bytes_;
  int64_t position_ = 0;
  std::string place_ = "header";
  absl::Status status_;
};

}  // namespace

absl::StatusOr<GgufHeader> ReadGgufHeader(const GgufSource& source) { return HeaderParser(source).Parse(); }

absl::StatusOr<GgufHeader> ReadGgufHeader(const File& file) {
  if (file.ReadString(0, kMagic.size()).value_or("") != kMagic) return file.WrongKindError("a GGUF file");
  const auto read = [&](int64_t offset, std::span<uint8_t> out) { return file.Read(offset, out); };
  return ReadGgufHeader({file.path(), file.size(), read});
}

}  // namespace iskra
