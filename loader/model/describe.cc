#include "loader/model/describe.h"

#include <algorithm>
#include <cstdint>
#include <ranges>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "loader/files/file.h"
#include "loader/formats/format.h"

namespace iskra {
namespace {

std::string ReadableCount(int64_t count) {
  const auto amount = static_cast<double>(count);
  if (amount >= 1e9) return absl::StrFormat("%.2f B", amount / 1e9);
  return amount >= 1e6 ? absl::StrFormat("%.2f M", amount / 1e6) : absl::StrCat(count);
}

// The row for one format, or for all if it is null. Empty if no tensor has the format.
std::string FormatRow(const Checkpoint& checkpoint, const Format* format) {
  int64_t tensors = 0;
  int64_t values = 0;
  int64_t bytes = 0;
  for (const StoredTensor& tensor : checkpoint.tensors() | std::views::values) {
    if (format != nullptr && tensor.format != format) continue;
    ++tensors;
    values += tensor.rows() * tensor.columns();
    bytes += tensor.bytes();
  }
  if (values == 0) return "";
  return absl::StrFormat("%-9s %7d %11s %12s %6.2f\n", format == nullptr ? "total" : format->name, tensors,
                         ReadableCount(values), ReadableBytes(bytes),
                         8 * static_cast<double>(bytes) / static_cast<double>(values));
}

// What the sublayers say of themselves, each line once, with the number that say it.
auto SublayerLines(const ModelSpec& spec) {
  using Line = std::pair<std::pair<std::string, std::string>, int>;
  std::vector<Line> lines;
  for (const BlockSpec& block : spec.blocks) {
    const SublayerTraits traits = block.Traits();
    for (const auto& said : traits.summary) {
      const auto known = std::ranges::find(lines, said, &Line::first);
      ++(known != lines.end() ? *known : lines.emplace_back(said, 0)).second;
    }
  }
  return lines;
}

}  // namespace

std::string DescribeCheckpoint(const Checkpoint& checkpoint) {
  const ModelSpec& spec = checkpoint.spec();
  std::string text;
  const auto line = [&](std::string_view label, const auto&... parts) {
    absl::StrAppendFormat(&text, "%-15s %s\n", label, absl::StrCat(parts...));
  };
  line("path", checkpoint.path().string());
  line("container", checkpoint.gguf() != nullptr ? "GGUF" : "safetensors");
  line("family", spec.family);
  line("layers", spec.layers);
  line("hidden size", spec.hidden);
  for (const auto& [said, layers] : SublayerLines(spec))
    line(said.first, said.second, layers < spec.layers ? absl::StrCat(", in ", layers, " layers") : "");
  if (const auto* residual = std::get_if<HyperConnectionSpec>(&spec.residual))
    line("residuals", residual->shape.count);
  line("vocabulary", spec.vocab, spec.tied() ? ", output tied to the embedding" : "");
  line("context", spec.context);
  for (const RopeConfig& rope : spec.ropes) {
    if (rope.temperature == 0)
      line("RoPE", rope.summary, ", on ", 2 * rope.frequencies.size(), " dimensions");
  }
  absl::StrAppendFormat(&text, "\n%-9s %7s %11s %12s %6s\n", "format", "tensors", "parameters", "size",
                        "bits");
  for (const Format& format : AllFormats()) text += FormatRow(checkpoint, &format);
  return text + FormatRow(checkpoint, nullptr);
}

}  // namespace iskra
