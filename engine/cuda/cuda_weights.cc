#include "engine/cuda/cuda_weights.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "kernels/layout/layouts.h"

namespace iskra {
namespace {

void DescribeNorm(std::span<const float> weights, CudaVector& norm) {
  constexpr float kLeast = 1e-6F;
  float largest = kLeast;
  float sum = 0;
  for (const float weight : weights) {
    largest = std::max(largest, std::abs(weight));
    sum += std::abs(weight);
  }
  const auto count = static_cast<float>(weights.size());
  norm.typical_weight = std::max(sum / count, kLeast);
  // No entry of a row with an RMS of 1 exceeds sqrt(count).
  norm.scale = std::exp2(std::floor(std::log2(60000 / (std::sqrt(count) * largest))));
}

bool SameTransform(const InputTransform* a, const InputTransform* b) {
  return a == b || (a != nullptr && b != nullptr && *a == *b);
}

// The power of two that moves from a transform's factors to the row scales, so that no input outgrows FP16.
float FactorUnit(const InputTransform* transform) {
  if (transform == nullptr || transform->factors.empty()) return 1;
  const float largest =
      std::abs(std::ranges::max(transform->factors, {}, [](float f) { return std::abs(f); }));
  return largest > 1 ? std::exp2(std::ceil(std::log2(largest))) : 1;
}

bool NeedsAffine(const MatrixSource& part) {
  return part.adjustments.read_row_scales || FactorUnit(part.adjustments.input.get()) != 1;
}

// cuda::PackedPart::affine for `count` of a linear's parts: one, or two with their rows paired.
absl::StatusOr<std::vector<float>> MakeAffine(const LinearSource& source, int first, int count) {
  const int run = kTileRows / count;
  std::vector<float> affine(size_t{2} * count * RoundUp(source.parts[first].rows, run));
  for (int p = 0; p < count; ++p) {
    const MatrixSource& part = source.parts[first + p];
    const float unit = FactorUnit(part.adjustments.input.get());
    ASSIGN_OR_RETURN(const std::vector<float> scales, part.adjustments.RowScales(part.rows));
    std::vector<float> biases(part.rows);
    if (const MatrixSource* bias = source.BiasOf(first + p)) {
      ASSIGN_OR_RETURN(biases, bias->ReadVector());
    }
    for (size_t row = 0; row < scales.size(); ++row) {
      const size_t at = row / run * kTileRows + size_t{1} * p * run + row % run;
      affine[2 * at] = scales[row] * unit;
      affine[2 * at + 1] = biases[row];
    }
  }
  return affine;
}

// How many matrices from `first` on become one part. Where a launch could not hold them all, neighbours that
// are stored alike are stacked.
int StackedMatrices(const LinearSource& source, int first) {
  const std::vector<MatrixSource>& parts = source.parts;
  const auto plain = [&](int p) { return !NeedsAffine(parts[p]) && parts[p].adjustments.input == nullptr; };
  if (parts.size() <= cuda::kMaxParts || !source.biases.empty() || !plain(first)) return 1;
  int end = first + 1;
  while (end < std::ssize(parts) && plain(end) && parts[end].format == parts[first].format &&
         parts[end - 1].rows % kTileRows == 0)
    ++end;
  return end - first;
}

absl::Status CheckLimits(const LinearSource& source) {
  for (const MatrixSource& part : source.parts) {
    if (source.experts > 1 && part.rows / source.experts % kTileRows != 0) {
      return absl::UnimplementedError(absl::StrCat("on a GPU an expert's matrix needs a multiple of ",
                                                   kTileRows, " rows, not ", part.rows / source.experts));
    }
    if (part.adjustments.input && part.adjustments.input->hadamard_block > cuda::kMaxHadamardBlock) {
      return absl::UnimplementedError(absl::StrCat("a Hadamard block of ",
                                                   part.adjustments.input->hadamard_block,
                                                   " is above the GPU's limit of ", cuda::kMaxHadamardBlock));
    }
  }
  return absl::OkStatus();
}

}  // namespace

void CudaWeights::AddLinear(LinearSource source) { linear_sources_.push_back(std::move(source)); }

void CudaWeights::AddVector(MatrixSource source) { vector_sources_.push_back(std::move(source)); }

float* CudaWeights::Placement::AddArray(int64_t floats, decltype(ArrayUpload::make) make) {
  return arrays.emplace_back(std::move(make), carver.Take<float>(RoundUp(floats, kTileColumns))).out;
}

// Equal transforms get equal results, which lets their parts share a launch.
cuda::Transform CudaWeights::Placement::AddTransform(const InputTransform* transform, int columns) {
  if (transform == nullptr) return {};
  for (const auto& [known, placed] : transforms) {
    if (placed.columns == columns && SameTransform(known, transform)) return placed;
  }
  cuda::Transform placed{.hadamard_block = std::max(transform->hadamard_block, 1), .columns = columns};
  if (!transform->order.empty()) {
    placed.order = reinterpret_cast<const int32_t*>(AddArray(columns, [transform] {
      std::vector<float> words(transform->order.size());
      std::ranges::transform(transform->order, words.begin(),
                             [](int32_t i) { return std::bit_cast<float>(i); });
      return words;
    }));
  }
  if (!transform->factors.empty()) {
    placed.factors = AddArray(columns, [transform, unit = FactorUnit(transform)] {
      std::vector<float> factors = transform->factors;
      for (float& factor : factors) factor /= unit;
      return factors;
    });
  }
  return transforms.emplace_back(transform, placed).second;
}

void CudaWeights::Placement::AddLinear(const LinearSource& source) {
  const std::vector<MatrixSource>& parts = source.parts;
  const bool paired = source.gated && parts[0].format == parts[1].format &&
                      SameTransform(parts[0].adjustments.input.get(), parts[1].adjustments.input.get());
  const int merged = paired ? 2 : 1;
  const int k_tiles = CeilDiv(parts[0].columns, kTileColumns);
  CudaLinear* linear = &linears.emplace_back();
  for (int p = 0, stacked = 0, first_output = 0; p < std::ssize(parts); p += stacked * merged) {
    if (linear->part_count == cuda::kMaxParts) linear = (linear->rest = std::make_unique<CudaLinear>()).get();
    linear->k_tiles = k_tiles;
    linear->transforms[linear->part_count] = AddTransform(parts[p].adjustments.input.get(), parts[p].columns);
    cuda::PackedPart& part = linear->parts[linear->part_count++];
    stacked = StackedMatrices(source, p);
    part.layout = LayoutOf(*parts[p].format);
    part.bytes = LayoutBytes(part.layout);
    for (int i = p; i < p + stacked; ++i) part.outputs += parts[i].rows / source.experts;
    part.strips = CeilDiv(part.outputs * merged, kTileRows);
    part.first_output = std::exchange(first_output, first_output + part.outputs);
    const int64_t strips = int64_t{part.strips} * source.experts;
    const int64_t strip_bytes = part.bytes.Strip(k_tiles);
    auto* data = carver.Take<uint8_t>(strips * strip_bytes);
    part.data = data;
    for (int i = p, row = 0; i < p + stacked && data != nullptr; row += parts[i++].rows)
      matrices.push_back({&parts[i], paired ? &parts[1] : nullptr, data + row / kTileRows * strip_bytes});
    if (!source.biases.empty() || std::ranges::any_of(std::span(parts).subspan(p, merged), NeedsAffine)) {
      part.affine = reinterpret_cast<const float2*>(
          AddArray(2 * strips * kTileRows, [&source, p, merged] { return MakeAffine(source, p, merged); }));
    }
  }
}

CudaWeights::Placement CudaWeights::Place(uint8_t* base) const {
  Placement placed(base);
  for (const MatrixSource& source : vector_sources_) {
    const int64_t size = int64_t{source.rows} * source.columns;
    placed.vectors.push_back({placed.AddArray(size, [&source] { return source.ReadVector(); }), size});
  }
  for (const LinearSource& source : linear_sources_) placed.AddLinear(source);
  return placed;
}

int64_t CudaWeights::bytes() const {
  return memory_ != nullptr ? placed_.carver.bytes() : Place(nullptr).carver.bytes();
}

absl::Status CudaWeights::UploadArrays() {
  ASSIGN_OR_RETURN(const Stream stream, NewStream());
  for (size_t i = 0; i < placed_.arrays.size(); ++i) {
    ASSIGN_OR_RETURN(std::vector<float> values, placed_.arrays[i].make());
    if (i < placed_.vectors.size()) DescribeNorm(values, placed_.vectors[i]);
    values.resize(RoundUp(values.size(), kTileColumns));
    // From pageable memory, this returns once it has read the values.
    cudaMemcpyAsync(placed_.arrays[i].out, values.data(), values.size() * sizeof(float),
                    cudaMemcpyHostToDevice, stream.get());
  }
  RETURN_IF_ERROR(CudaStatus(cudaGetLastError(), "uploading weights"));
  return CudaStatus(cudaStreamSynchronize(stream.get()), "uploading weights");
}

absl::Status CudaWeights::Load(const LoadProgress& progress) {
  for (const LinearSource& source : linear_sources_) RETURN_IF_ERROR(CheckLimits(source));
  ASSIGN_OR_RETURN(memory_, AllocateDevice(bytes()));
  placed_ = Place(memory_.get());
  RETURN_IF_ERROR(UploadArrays());
  RETURN_IF_ERROR(UploadMatrices(placed_.matrices, progress));
  placed_.matrices.clear();
  placed_.arrays.clear();
  placed_.transforms.clear();
  linear_sources_.clear();
  vector_sources_.clear();
  return absl::OkStatus();
}

}  // namespace iskra
