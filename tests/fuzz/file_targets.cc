// The readers of model files. The files are written into the current folder.
#include <filesystem>
#include <fstream>
#include <ranges>
#include <string>

#include "absl/log/check.h"
#include "loader/files/gguf.h"
#include "loader/files/safetensors.h"
#include "loader/hub/gguf_summary.h"
#include "loader/model/checkpoint.h"
#include "loader/model/checkpoint_text.h"
#include "loader/quantized/quantized.h"
#include "tests/fuzz/targets.h"

namespace iskra {
namespace {

// Enough for the seeds' tensors. A hole in a file costs nothing.
constexpr size_t kTensorRoom = 16 << 20;

void WriteInput(const std::filesystem::path& path, std::string_view bytes, size_t zeros = 0) {
  CHECK(std::ofstream(path, std::ios::binary) << bytes);
  std::filesystem::resize_file(path, bytes.size() + zeros);
}

// What a header promises to lie in the file must be there.
void ReadLastBytes(const TensorFiles& files) {
  for (const StoredTensor& tensor : files.tensors()) {
    uint8_t last = 0;
    if (!tensor.assemble && tensor.bytes() > 0) CHECK_OK(tensor.Read(tensor.bytes() - 1, {&last, 1}));
  }
}

void DecodeSmallOnes(const std::ranges::input_range auto& tensors) {
  int64_t allowed = 32768;
  for (const StoredTensor& tensor : tensors) {
    const int64_t values = tensor.rows() * tensor.columns();
    if (values > allowed) continue;
    allowed -= values;
    tensor.ReadFloats().IgnoreError();
  }
}

void OpenAsModel(const std::filesystem::path& path) {
  const auto checkpoint = Checkpoint::Open(path);
  if (!checkpoint.ok()) return;
  DecodeSmallOnes((*checkpoint)->tensors() | std::views::values);
  LoadTokenizer(**checkpoint).IgnoreError();
  LoadChatTemplates(**checkpoint).IgnoreError();
  LoadSamplingDefaults(**checkpoint).IgnoreError();
}

}  // namespace

void FuzzGguf(std::string_view input) {
  for (const size_t zeros : {size_t{0}, kTensorRoom}) {
    WriteInput("model.gguf", input, zeros);
    SummarizeGguf("model.gguf");
    const absl::StatusOr<Gguf> gguf = ReadGguf("model.gguf");
    if (!gguf.ok()) continue;
    ReadLastBytes(gguf->weights);
    return OpenAsModel("model.gguf");
  }
}

void FuzzSafetensors(std::string_view input) {
  WriteInput(kSafetensorsFile, input);
  ReadSafetensors(".").IgnoreError();

  // Few mutations would keep the length right.
  const auto [header, rest] = SplitAtZero(input);
  const auto [config, data] = SplitAtZero(rest);
  const uint64_t length = header.size();
  WriteInput(kSafetensorsFile,
             std::string(reinterpret_cast<const char*>(&length), sizeof(length)).append(header).append(data),
             kTensorRoom);
  const absl::StatusOr<TensorFiles> files = ReadSafetensors(".");
  if (!files.ok()) return;
  ReadLastBytes(*files);
  WriteInput("config.json", config);
  if (const auto decoded = DecodeQuantized(".", *files); decoded.ok()) DecodeSmallOnes(decoded->tensors());
  OpenAsModel(".");
}

}  // namespace iskra
