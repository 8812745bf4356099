#include "loader/model/tensor_views.h"

#include <algorithm>
#include <cstring>
#include <memory>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"

namespace iskra {
namespace {

using RowScales = absl::StatusOr<std::vector<float>>;

// Cuts a read where it passes from one stretch of `size` bytes to the next: read(stretch, offset, part of
// out).
template <typename Read>
absl::Status ReadByStretch(int64_t size, int64_t begin, std::span<uint8_t> out, const Read& read) {
  while (!out.empty()) {
    const int64_t count = std::min<int64_t>(std::ssize(out), size - begin % size);
    RETURN_IF_ERROR(read(begin / size, begin % size, out.first(count)));
    begin += count;
    out = out.subspan(count);
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<StoredTensor> StackTensors(std::vector<StoredTensor> pieces) {
  StoredTensor stack = pieces.front();
  stack.shape.insert(stack.shape.begin(), std::ssize(pieces));
  bool scaled = false;
  for (const StoredTensor& piece : pieces) {
    if (piece.format != stack.format) {
      return TensorError(piece, absl::StrCat("is ", piece.format->name, ", but the layer's first expert is ",
                                             stack.format->name, "; they must share a format"));
    }
    if (piece.adjustments.input != nullptr) {
      return TensorError(piece, "reorders or rescales its input, which iskra does not support in experts");
    }
    scaled |= piece.adjustments.read_row_scales != nullptr;
  }
  const auto shared = std::make_shared<const std::vector<StoredTensor>>(std::move(pieces));
  stack.assemble = [shared](int64_t begin, std::span<uint8_t> out) {
    return ReadByStretch(
        shared->front().bytes(), begin, out,
        [&](int64_t piece, int64_t at, std::span<uint8_t> part) { return (*shared)[piece].Read(at, part); });
  };
  if (!scaled) return stack;
  stack.adjustments.read_row_scales = [shared]() -> RowScales {
    std::vector<float> all;
    for (const StoredTensor& piece : *shared) {
      ASSIGN_OR_RETURN(const std::vector<float> scales, piece.adjustments.RowScales(piece.rows()));
      all.insert(all.end(), scales.begin(), scales.end());
    }
    return all;
  };
  return stack;
}

StoredTensor AlternateRows(const StoredTensor& source, int64_t run, int side) {
  StoredTensor half = source;
  half.shape.end()[-2] /= 2;
  const int64_t size = run * source.format->RowBytes(source.columns());
  half.assemble = [=](int64_t begin, std::span<uint8_t> out) -> absl::Status {
    if (run > 1) {
      return ReadByStretch(size, begin, out, [&](int64_t stretch, int64_t at, std::span<uint8_t> part) {
        return source.Read((2 * stretch + side) * size + at, part);
      });
    }
    std::vector<uint8_t> both(2 * out.size());  // One long read costs less than one for each row.
    RETURN_IF_ERROR(source.Read(2 * begin, both));
    for (size_t at = 0; at < out.size(); at += size) std::memcpy(&out[at], &both[2 * at + side * size], size);
    return absl::OkStatus();
  };
  if (source.adjustments.read_row_scales == nullptr) return half;
  half.adjustments.read_row_scales = [=, read = source.adjustments.read_row_scales]() -> RowScales {
    ASSIGN_OR_RETURN(const std::vector<float> both, read());
    std::vector<float> scales(both.size() / 2);
    for (int64_t row = 0; row < std::ssize(scales); ++row) scales[row] = both[row + (row / run + side) * run];
    return scales;
  };
  return half;
}

StoredTensor GatherRows(const StoredTensor& source, const std::vector<RowRange>& ranges) {
  StoredTensor gathered = source;
  gathered.shape = {0, source.columns()};
  for (const RowRange& range : ranges) gathered.shape[0] += range.count;
  const int64_t row_bytes = source.format->RowBytes(source.columns());
  gathered.assemble = [=](int64_t begin, std::span<uint8_t> out) -> absl::Status {
    for (const RowRange& range : ranges) {
      const int64_t bytes = range.count * row_bytes;
      const int64_t count = std::clamp<int64_t>(bytes - begin, 0, std::ssize(out));
      if (count > 0) RETURN_IF_ERROR(source.Read(range.first * row_bytes + begin, out.first(count)));
      out = out.subspan(count);
      begin = std::max<int64_t>(begin - bytes, 0);
    }
    return absl::OkStatus();
  };
  if (source.adjustments.read_row_scales == nullptr) return gathered;
  gathered.adjustments.read_row_scales = [=, read = source.adjustments.read_row_scales]() -> RowScales {
    ASSIGN_OR_RETURN(const std::vector<float> all, read());
    std::vector<float> scales;
    for (const RowRange& range : ranges)
      std::copy_n(&all[range.first], range.count, std::back_inserter(scales));
    return scales;
  };
  return gathered;
}

StoredTensor TransposeMatrices(const StoredTensor& source) {
  StoredTensor turned = source;
  std::swap(turned.shape[1], turned.shape[2]);
  const int64_t columns = turned.shape[2];
  const int64_t width = source.format->block_bytes;
  const int64_t line_bytes = turned.shape[1] * width;
  turned.assemble = [=](int64_t begin, std::span<uint8_t> out) {
    const int64_t size = columns * line_bytes;
    return ReadByStretch(
        size, begin, out, [&](int64_t matrix, int64_t at, std::span<uint8_t> part) -> absl::Status {
          std::vector<uint8_t> line(part.size() / columns);
          for (int64_t column = 0; column < columns; ++column) {
            RETURN_IF_ERROR(source.Read(matrix * size + column * line_bytes + at / columns, line));
            for (size_t i = 0; i < line.size(); i += width)
              std::memcpy(&part[i * columns + column * width], &line[i], width);
          }
          return absl::OkStatus();
        });
  };
  return turned;
}

StoredTensor ComputedTensor(const StoredTensor& source, std::vector<int64_t> shape,
                            std::function<absl::StatusOr<std::vector<float>>()> compute) {
  StoredTensor computed{source.name, FindFormat("F32"), std::move(shape), source.file, source.offset};
  computed.assemble = [compute = std::move(compute)](int64_t begin, std::span<uint8_t> out) -> absl::Status {
    ASSIGN_OR_RETURN(const std::vector<float> values, compute());
    std::memcpy(out.data(), reinterpret_cast<const uint8_t*>(values.data()) + begin, out.size());
    return absl::OkStatus();
  };
  return computed;
}

absl::StatusOr<StoredTensor> ExpertNumbers(const StoredTensor& source, int experts) {
  if (source.format->name != "I32" && source.format->name != "I64")
    return TensorError(source, absl::StrCat("holds ", source.format->name, " instead of I32 or I64"));
  return ComputedTensor(source, source.shape, [=]() -> absl::StatusOr<std::vector<float>> {
    std::vector<uint8_t> bytes(source.bytes());
    RETURN_IF_ERROR(source.Read(0, bytes));
    std::vector<float> numbers;
    for (size_t at = 0; at < bytes.size(); at += source.format->block_bytes) {
      uint64_t number = 0;
      std::memcpy(&number, &bytes[at], source.format->block_bytes);
      if (std::cmp_greater_equal(number, experts))
        return TensorError(source, absl::StrCat("names an expert beyond the model's ", experts));
      numbers.push_back(static_cast<float>(number));
    }
    return numbers;
  });
}

StoredTensor ChangeValues(const StoredTensor& source, std::function<float(float)> change) {
  return ComputedTensor(source, source.shape, [=]() -> absl::StatusOr<std::vector<float>> {
    ASSIGN_OR_RETURN(std::vector<float> values, source.ReadFloats());
    std::ranges::transform(values, values.begin(), change);
    return values;
  });
}

StoredTensor AsColumn(const StoredTensor& source) {
  StoredTensor column = ChangeValues(source, std::identity());
  column.shape.push_back(1);
  return column;
}

}  // namespace iskra
