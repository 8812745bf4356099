#include "engine/cpu/cpu_weights.h"

#include <algorithm>
#include <cstring>
#include <string_view>
#include <utility>

#include "base/status_macros.h"
#include "engine/cpu/zeroed_memory.h"

namespace iskra {
namespace {

bool IsAdjusted(const MatrixSource& source) {
  return source.adjustments.read_row_scales || source.adjustments.input;
}

CpuMatrix PlanMatrix(const MatrixSource& source) {
  CpuMatrix matrix{source.format,
                   {.rows = source.rows, .columns = RoundUp(source.columns, cpu::kVectorFloats)}};
  const std::string_view kept = IsAdjusted(source) ? "" : source.format->name;
  if (kept == "F16") {
    matrix.held.type = FloatType::kF16;
  } else if (kept == "BF16") {
    matrix.held.type = FloatType::kBf16;
  } else {
    matrix.format = FindFormat("F32");
  }
  return matrix;
}

int64_t VectorBytes(const MatrixSource& source) {
  return int64_t{sizeof(float)} * source.rows * source.columns;
}

int64_t HeldBytes(const CpuMatrix& matrix) { return RoundUp(matrix.held.rows * matrix.row_bytes(), 64); }

}  // namespace

void CpuWeights::AddLinear(LinearSource source) {
  std::vector<CpuMatrix>& parts = linears_.emplace_back();
  for (const MatrixSource& part : source.parts) bytes_ += HeldBytes(parts.emplace_back(PlanMatrix(part)));
  for (const std::optional<MatrixSource>& bias : source.biases)
    bytes_ += bias.transform(VectorBytes).value_or(0);
  linear_sources_.push_back(std::move(source));
}

void CpuWeights::AddVector(MatrixSource source) {
  bytes_ += VectorBytes(source);
  vector_sources_.push_back(std::move(source));
}

std::span<const float> CpuWeights::vector(VectorId id) const {
  if (id < VectorId::kNone) return static_cast<const CpuWeights*>(lender_)->vector(Borrowed(id));
  return id == VectorId::kNone ? std::span<const float>() : vectors_[static_cast<int>(id)];
}

absl::Status CpuWeights::LoadMatrix(const MatrixSource& source, const CpuMatrix& matrix, uint8_t* out) {
  // Short turns on the workers, so that running models are not held up.
  constexpr int kTaskRows = 64;
  ASSIGN_OR_RETURN(const std::vector<float> scales, source.adjustments.RowScales(source.rows));
  std::vector<absl::Status> statuses(workers_.threads());
  for (int turn = 0; turn < source.rows; turn += kTaskRows * workers_.threads()) {
    workers_.Run(std::min(workers_.threads(), CeilDiv(source.rows - turn, kTaskRows)), [&](int64_t task) {
      const int64_t first = turn + task * kTaskRows;
      const int rows = std::min<int>(kTaskRows, source.rows - static_cast<int>(first));
      std::vector<uint8_t> stored(rows * source.row_bytes());
      statuses[task] = source.read(first * source.row_bytes(), stored);
      uint8_t* held = out + first * matrix.row_bytes();
      if (matrix.format != source.format) {
        DecodeRows(*source.format, stored.data(), rows, source.columns, reinterpret_cast<float*>(held),
                   matrix.held.columns);
      }
      for (int64_t row = 0; row < rows; ++row, held += matrix.row_bytes()) {
        if (matrix.format == source.format)
          std::memcpy(held, &stored[row * source.row_bytes()], source.row_bytes());
        if (!IsAdjusted(source)) continue;
        FoldAdjustments(source.adjustments.input.get(), scales[first + row],
                        std::span(reinterpret_cast<float*>(held), source.columns));
      }
    });
    for (const absl::Status& status : statuses) RETURN_IF_ERROR(status);
  }
  return absl::OkStatus();
}

absl::Status CpuWeights::Load(const LoadProgress& progress) {
  ASSIGN_OR_RETURN(memory_, ZeroedMemory(bytes_));
  int64_t offset = 0;
  for (size_t i = 0; i < linears_.size(); ++i) {
    const LinearSource& source = linear_sources_[i];
    for (size_t part = 0; part < source.parts.size(); ++part) {
      CpuMatrix& matrix = linears_[i][part];
      uint8_t* out = static_cast<uint8_t*>(memory_.get()) + offset;
      matrix.held.data = out;
      RETURN_IF_ERROR(LoadMatrix(source.parts[part], matrix, out));
      if (const MatrixSource* bias = source.BiasOf(part)) {
        ASSIGN_OR_RETURN(matrix.bias, bias->ReadVector());
      }
      offset += HeldBytes(matrix);
      if (progress && !progress(static_cast<float>(offset) / static_cast<float>(bytes_))) {
        return absl::CancelledError("the load was cancelled");
      }
    }
  }
  for (const MatrixSource& source : vector_sources_) {
    ASSIGN_OR_RETURN(vectors_.emplace_back(), source.ReadVector());
  }
  linear_sources_.clear();
  vector_sources_.clear();
  return absl::OkStatus();
}

}  // namespace iskra
