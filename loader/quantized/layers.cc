#include "loader/quantized/layers.h"

#include <algorithm>
#include <initializer_list>
#include <numeric>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/status_macros.h"
#include "kernels/layout/host_device.h"
#include "loader/files/file.h"

namespace iskra {
namespace {

using Sizes = std::vector<int64_t>;
using Dtypes = std::initializer_list<std::string_view>;

constexpr Dtypes kFloatTypes = {"F32", "F16", "BF16"};
constexpr Dtypes kScaleTypes = {"F32", "F16", "BF16", "U8", "F8_E8M0"};
constexpr int64_t kLongestRow = 1 << 24;

std::string_view Dtype(const StoredTensor& tensor) { return tensor.format->safetensors_dtype; }

absl::Status CheckDtype(const StoredTensor& tensor, Dtypes dtypes) {
  if (std::ranges::find(dtypes, Dtype(tensor)) != dtypes.end()) return absl::OkStatus();
  return TensorError(
      tensor, absl::StrCat("has the dtype ", Dtype(tensor), " instead of ", absl::StrJoin(dtypes, " or ")));
}

absl::Status Misfit(const StoredTensor& tensor) {
  return TensorError(tensor, absl::StrCat("has the shape ", ShapeText(tensor.shape),
                                          ", which does not fit the "
                                          "quantization settings and the layer's other tensors"));
}

Sizes WithColumns(Sizes shape, int64_t columns) {
  shape.back() = columns;
  return shape;
}

// Fields that each have an element of the tensor to themselves.
PackedFields Elements(const StoredTensor& tensor, int64_t rows, int64_t columns) {
  return {tensor, rows, columns, 8 * tensor.format->block_bytes};
}

absl::StatusOr<Sizes> ReadIntegers(const StoredTensor& tensor) {
  std::vector<uint8_t> bytes(tensor.bytes());
  RETURN_IF_ERROR(tensor.Read(0, bytes));
  const int size = tensor.format->block_bytes;
  Sizes values(bytes.size() / size);
  for (size_t i = 0; i < values.size(); ++i) {
    values[i] = size == 8 ? LoadBytes<int64_t>(&bytes[8 * i]) : LoadBytes<int32_t>(&bytes[4 * i]);
  }
  return values;
}

class LayerReader {
 public:
  // The layer's other tensors are named `prefix` and then a suffix.
  LayerReader(const StoredTensor& codes, std::string prefix, const TensorFiles& files,
              const QuantizationSettings& settings, std::set<std::string>& used)
      : codes_(codes), prefix_(std::move(prefix)), files_(files), settings_(settings), used_(used) {
    matrix_.name = prefix_ + ".weight";
    used_.insert(codes.name);
  }

  CodedMatrix TakeMatrix() { return std::move(matrix_); }

  // FP8, MXFP8 or 8-bit integers.
  absl::Status ReadBytes() {
    RETURN_IF_ERROR(CheckMatrix());
    const bool integer = Dtype(codes_) == "I8";
    SetCodes(integer ? CodeKind::kSigned : CodeKind::kE4M3, 8, codes_.shape);
    ASSIGN_OR_RETURN(const StoredTensor& scales, Take(ScaleSuffix(), integer ? kFloatTypes : kScaleTypes));
    const bool fits = std::ranges::any_of(settings_.schemes, [&](const QuantizationScheme& scheme) {
      const bool plain = integer ? scheme.symmetric : scheme.bits == 8;
      return scheme.integer == integer && plain && !scheme.ordered && FitScales(scales, scheme);
    });
    return fits ? ReadInputFactors() : Misfit(scales);
  }

  // MXFP4 or NVFP4.
  absl::Status ReadE2M1() {
    RETURN_IF_ERROR(CheckMatrix());
    SetCodes(CodeKind::kE2M1, 4, {codes_.rows(), 2 * codes_.columns()});
    ASSIGN_OR_RETURN(const StoredTensor& scales, Take(ScaleSuffix(), {"F8_E4M3", "U8", "F8_E8M0"}));
    RETURN_IF_ERROR(SetGroups(scales, Dtype(scales) == "F8_E4M3" ? 16 : 32));
    if (matrix_.group == 16) {
      matrix_.divides = settings_.method == QuantizationMethod::kCompressedTensors;
      ASSIGN_OR_RETURN(matrix_.global_scale,
                       Take(matrix_.divides ? ".weight_global_scale" : ".weight_scale_2", kFloatTypes));
      if (matrix_.global_scale->rows() * matrix_.global_scale->columns() != 1)
        return Misfit(*matrix_.global_scale);
    }
    return ReadInputFactors();
  }

  // gpt-oss: [experts, rows, blocks, 16 bytes].
  absl::Status ReadExpertBlocks() {
    const Sizes& shape = codes_.shape;
    if (shape.size() != 4 || shape[3] != 16) return Misfit(codes_);
    matrix_.name = prefix_;
    SetCodes(CodeKind::kE2M1, 4, {shape[0], shape[1], 32 * shape[2]});
    ASSIGN_OR_RETURN(const StoredTensor& scales, Take("_scales", {"U8"}));
    return SetGroups(scales, 32);
  }

  absl::Status ReadMlx() {
    const auto own = settings_.by_module.find(prefix_);
    const QuantizationScheme& scheme = own == settings_.by_module.end() ? settings_.schemes[0] : own->second;
    if (codes_.shape.size() < 2 || 32 * codes_.columns() % scheme.bits != 0) return Misfit(codes_);
    const CodeKind kind = scheme.integer     ? CodeKind::kUnsigned
                          : scheme.bits == 4 ? CodeKind::kE2M1
                                             : CodeKind::kE4M3;
    SetCodes(kind, scheme.bits, WithColumns(codes_.shape, 32 * codes_.columns() / scheme.bits));
    ASSIGN_OR_RETURN(const StoredTensor& scales,
                     scheme.integer ? Take(".scales", kFloatTypes) : Take(".scales", {"U8"}));
    RETURN_IF_ERROR(SetGroups(scales, scheme.group));
    if (!scheme.integer) return absl::OkStatus();
    ASSIGN_OR_RETURN(const StoredTensor& biases, Take(".biases", kFloatTypes, scales.shape));
    matrix_.biases = Elements(biases, biases.rows(), biases.columns());
    return absl::OkStatus();
  }

  // compressed-tensors' integers.
  absl::Status ReadPacked() {
    RETURN_IF_ERROR(CheckMatrix());
    ASSIGN_OR_RETURN(const StoredTensor& sizes, Take(".weight_shape", {"I64", "I32"}, {2}));
    ASSIGN_OR_RETURN(const Sizes shape, ReadIntegers(sizes));
    if (shape[0] != codes_.rows() || shape[1] < 1 || shape[1] > kLongestRow) {
      return TensorError(
          sizes, absl::StrCat("holds ", ShapeText(shape), ", which does not fit ", Quoted(codes_.name)));
    }
    ASSIGN_OR_RETURN(const StoredTensor& scales, Take(".weight_scale", kFloatTypes));
    ASSIGN_OR_RETURN(const QuantizationScheme scheme, FitPacking(shape, scales));
    if (!scheme.symmetric) {
      const int64_t words = PackedWords(matrix_.scales.rows, scheme.bits, matrix_.codes.order);
      ASSIGN_OR_RETURN(const StoredTensor& zeros,
                       Take(".weight_zero_point", {"I32"}, {words, matrix_.scales.columns}));
      matrix_.zeros = {zeros, matrix_.scales.rows, matrix_.scales.columns, scheme.bits, matrix_.codes.order};
      matrix_.zeros->lines_are_columns = matrix_.zeros->lines_run_down = true;
    }
    if (!scheme.ordered && !Has(".weight_g_idx")) return absl::OkStatus();
    ASSIGN_OR_RETURN(const int64_t group, ReadOrder(".weight_g_idx"));
    return group == std::min(matrix_.group, columns()) ? absl::OkStatus() : Misfit(scales);
  }

  absl::Status ReadGptq() {
    const QuantizationScheme& scheme = settings_.schemes[0];
    RETURN_IF_ERROR(CheckMatrix());
    // A layer may have a width of its own. GPTQModel packs other widths than these in planes.
    ASSIGN_OR_RETURN(const StoredTensor& zeros, Take(".qzeros", {"I32"}));
    const int64_t bits = 32 * zeros.columns() / codes_.columns();
    if (bits < 2 || bits > 8 || (bits > 4 && bits < 8 && !settings_.any_width)) {
      return TensorError(
          zeros, absl::StrCat("implies codes of ", bits, " bits, but iskra reads GPTQ with 2, 3, 4 or 8"));
    }
    if (32 * codes_.rows() % bits != 0) return Misfit(codes_);
    SetCodes(CodeKind::kUnsigned, static_cast<int>(bits), {codes_.columns(), 32 * codes_.rows() / bits});
    matrix_.codes.lines_run_down = true;
    matrix_.symmetric = scheme.symmetric;
    ASSIGN_OR_RETURN(const int64_t group, scheme.ordered || Has(".g_idx") ? ReadOrder(".g_idx") : FitGroup());
    RETURN_IF_ERROR(
        ReadTransposedGroups(group, settings_.zeros_less_one ? FieldOrder::kLessOne : FieldOrder::kStream));
    return DropEmptyBias();
  }

  absl::Status ReadAwq() {
    RETURN_IF_ERROR(CheckMatrix());
    SetCodes(CodeKind::kUnsigned, 4, {8 * codes_.columns(), codes_.rows()});
    matrix_.codes.order = FieldOrder::kAwq;
    matrix_.codes.lines_are_columns = true;
    ASSIGN_OR_RETURN(const int64_t group, FitGroup());
    return ReadTransposedGroups(group, FieldOrder::kAwq);
  }

 private:
  int64_t rows() const { return matrix_.codes.rows; }
  int64_t columns() const { return matrix_.codes.columns; }
  bool Has(std::string_view suffix) const { return files_.Find(absl::StrCat(prefix_, suffix)) != nullptr; }

  std::string_view ScaleSuffix() const {
    if (Has(".weight_scale_inv")) return ".weight_scale_inv";
    return settings_.method == QuantizationMethod::kFp8 && Has(".scale") ? ".scale" : ".weight_scale";
  }

  // An empty `shape` allows any.
  absl::StatusOr<StoredTensor> Take(std::string_view suffix, Dtypes dtypes, const Sizes& shape = {}) {
    const std::string name = absl::StrCat(prefix_, suffix);
    const StoredTensor* tensor = files_.Find(name);
    if (tensor == nullptr)
      return TensorError(codes_, absl::StrCat("needs the tensor ", Quoted(name), ", which is missing"));
    RETURN_IF_ERROR(CheckDtype(*tensor, dtypes));
    if (!shape.empty() && tensor->shape != shape) return Misfit(*tensor);
    used_.insert(name);
    return *tensor;
  }

  absl::Status CheckMatrix() const { return codes_.shape.size() == 2 ? absl::OkStatus() : Misfit(codes_); }

  void SetCodes(CodeKind kind, int bits, Sizes shape) {
    const int64_t rows = std::accumulate(shape.begin(), shape.end() - 1, int64_t{1}, std::multiplies());
    matrix_.kind = kind;
    matrix_.codes = {codes_, rows, shape.back(), bits};
    matrix_.shape = std::move(shape);
  }

  // Every row has scales of its own.
  absl::Status SetGroups(const StoredTensor& scales, int group) {
    if (scales.shape != WithColumns(matrix_.shape, CeilDiv(columns(), group))) return Misfit(scales);
    matrix_.scales = Elements(scales, scales.rows(), scales.columns());
    matrix_.group = group;
    return absl::OkStatus();
  }

  // One scale for the tensor, one for each row, or those of the scheme.
  bool FitScales(const StoredTensor& scales, const QuantizationScheme& scheme) {
    Sizes shape = scales.shape;
    if (shape.size() == 4 && shape[1] == 1 && shape[3] == 1)
      shape = {shape[0], shape[2]};  // ModelOpt's blocks.
    shape.resize(std::max<size_t>(shape.size(), 2), 1);
    const auto fit = [&](int64_t block_rows, int64_t group) {
      if (shape != Sizes{(rows() - 1) / block_rows + 1, (columns() - 1) / group + 1}) return false;
      matrix_.scales = Elements(scales, shape[0], shape[1]);
      matrix_.block_rows = block_rows;
      matrix_.group = group;
      return true;
    };
    return fit(1, columns()) || fit(rows(), columns()) ||
           (scheme.group > 0 && fit(scheme.block_rows, scheme.group));
  }

  // Where several schemes fit, zero points and an order are demanded only if all of them have these.
  absl::StatusOr<QuantizationScheme> FitPacking(const Sizes& shape, const StoredTensor& scales) {
    for (const FieldOrder order : {FieldOrder::kStream, FieldOrder::kWholeWords}) {
      std::optional<QuantizationScheme> found;
      for (const QuantizationScheme& scheme : settings_.schemes) {
        if (!scheme.integer || PackedWords(shape[1], scheme.bits, order) != codes_.columns()) continue;
        if (found && found->bits != scheme.bits)
          return TensorError(codes_, "fits more than one of the settings' widths");
        SetCodes(CodeKind::kUnsigned, scheme.bits, shape);
        matrix_.codes.order = order;
        if (!FitScales(scales, scheme)) continue;
        if (!found) found = scheme;
        found->symmetric = (found->symmetric || scheme.symmetric) && !Has(".weight_zero_point");
        found->ordered = found->ordered && scheme.ordered;
      }
      if (found) return *found;
    }
    return Misfit(matrix_.shape.empty() ? codes_ : scales);
  }

  // The size of group, among the settings', that gives as many groups as GPTQ's or AWQ's scales have rows.
  absl::StatusOr<int64_t> FitGroup() {
    ASSIGN_OR_RETURN(const StoredTensor& scales, Take(".scales", kFloatTypes));
    std::set<int64_t> fitting;
    for (const QuantizationScheme& scheme : settings_.schemes) {
      const int64_t group = scheme.group == 0 ? columns() : scheme.group;
      if ((columns() - 1) / group + 1 == scales.rows()) fitting.insert(std::min(group, columns()));
    }
    if (fitting.size() > 1) return TensorError(scales, "fits more than one of the settings' group sizes");
    if (fitting.empty()) return Misfit(scales);
    return *fitting.begin();
  }

  // GPTQ and AWQ have a row of scales and one of zero points for each group.
  absl::Status ReadTransposedGroups(int64_t group, FieldOrder order) {
    matrix_.group = group;
    const int64_t groups = (columns() - 1) / matrix_.group + 1;
    const int bits = matrix_.codes.bits;
    ASSIGN_OR_RETURN(const StoredTensor& scales, Take(".scales", kFloatTypes, {groups, rows()}));
    ASSIGN_OR_RETURN(const StoredTensor& zeros,
                     Take(".qzeros", {"I32"}, {groups, PackedWords(rows(), bits)}));
    matrix_.scales = Elements(scales, rows(), groups);
    matrix_.zeros = {zeros, rows(), groups, bits, order};
    matrix_.scales.lines_are_columns = matrix_.zeros->lines_are_columns = true;
    return absl::OkStatus();
  }

  // Sorts the columns by their groups, whose size it returns.
  absl::StatusOr<int64_t> ReadOrder(std::string_view suffix) {
    ASSIGN_OR_RETURN(const StoredTensor& tensor, Take(suffix, {"I32", "I64"}, {columns()}));
    ASSIGN_OR_RETURN(const Sizes groups, ReadIntegers(tensor));
    const int64_t size = std::max<int64_t>(1, std::ranges::count(groups, 0));
    Sizes filled((columns() - 1) / size + 1);
    std::vector<int32_t> order(columns());
    for (int32_t column = 0; column < columns(); ++column) {
      const int64_t group = groups[column];
      if (group < 0 || group >= std::ssize(filled) ||
          filled[group] == std::min(size, columns() - group * size)) {
        return TensorError(tensor, "does not divide the columns into groups of one size");
      }
      order[group * size + filled[group]++] = column;
    }
    if (!std::ranges::is_sorted(order)) matrix_.input.order = std::move(order);
    return size;
  }

  absl::Status ReadInputFactors() {
    if (!Has(".pre_quant_scale")) return absl::OkStatus();
    ASSIGN_OR_RETURN(const StoredTensor& factors, Take(".pre_quant_scale", kFloatTypes, {columns()}));
    ASSIGN_OR_RETURN(matrix_.input.factors, factors.ReadFloats());
    return absl::OkStatus();
  }

  // AutoGPTQ gave every layer a bias, of zeros where the model has none.
  absl::Status DropEmptyBias() {
    const StoredTensor* bias = files_.Find(prefix_ + ".bias");
    if (bias == nullptr || bias->shape != Sizes{rows()}) return absl::OkStatus();
    ASSIGN_OR_RETURN(const std::vector<float> values, bias->ReadFloats());
    if (std::ranges::count(values, 0.0F) == rows()) used_.insert(bias->name);
    return absl::OkStatus();
  }

  const StoredTensor& codes_;
  std::string prefix_;
  const TensorFiles& files_;
  const QuantizationSettings& settings_;
  std::set<std::string>& used_;
  CodedMatrix matrix_;
};

struct LayerKind {
  QuantizationMethod method;
  std::string_view suffix;  // Of the tensor with the codes.
  std::string_view dtype;
  absl::Status (LayerReader::*read)();
};

// clang-format off
constexpr LayerKind kLayerKinds[] = {
  {QuantizationMethod::kFp8,               ".weight",        "F8_E4M3", &LayerReader::ReadBytes},
  {QuantizationMethod::kFp8,               ".weight",        "I8",      &LayerReader::ReadE2M1},  // DeepSeek's experts.
  {QuantizationMethod::kMxfp4,             "_blocks",        "U8",      &LayerReader::ReadExpertBlocks},
  {QuantizationMethod::kCompressedTensors, ".weight",        "F8_E4M3", &LayerReader::ReadBytes},
  {QuantizationMethod::kCompressedTensors, ".weight",        "I8",      &LayerReader::ReadBytes},
  {QuantizationMethod::kCompressedTensors, ".weight_packed", "U8",      &LayerReader::ReadE2M1},
  {QuantizationMethod::kCompressedTensors, ".weight_packed", "I32",     &LayerReader::ReadPacked},
  {QuantizationMethod::kModelOpt,          ".weight",        "F8_E4M3", &LayerReader::ReadBytes},
  {QuantizationMethod::kModelOpt,          ".weight",        "I8",      &LayerReader::ReadBytes},
  {QuantizationMethod::kModelOpt,          ".weight",        "U8",      &LayerReader::ReadE2M1},
  {QuantizationMethod::kGptq,              ".qweight",       "I32",     &LayerReader::ReadGptq},
  {QuantizationMethod::kAwq,               ".qweight",       "I32",     &LayerReader::ReadAwq},
  {QuantizationMethod::kMlx,               ".weight",        "U32",     &LayerReader::ReadMlx},
};
// clang-format on

}  // namespace

absl::StatusOr<std::optional<CodedMatrix>> FindCodedMatrix(const StoredTensor& tensor,
                                                           const TensorFiles& files,
                                                           const QuantizationSettings& settings,
                                                           std::set<std::string>& used) {
  for (const LayerKind& kind : kLayerKinds) {
    if (kind.method != settings.method || !tensor.name.ends_with(kind.suffix) || Dtype(tensor) != kind.dtype)
      continue;
    LayerReader reader(tensor, tensor.name.substr(0, tensor.name.size() - kind.suffix.size()), files,
                       settings, used);
    RETURN_IF_ERROR((reader.*kind.read)());
    CodedMatrix matrix = reader.TakeMatrix();
    if (matrix.codes.columns > kLongestRow) return Misfit(tensor);
    return matrix;
  }
  return std::nullopt;
}

}  // namespace iskra
