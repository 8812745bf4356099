#include "kernels/cpu/hyper_connections.h"

#include <algorithm>
#include <numeric>
#include <vector>

#include "kernels/cpu/scalar.h"

namespace iskra::cpu {
namespace {

// Lines start `apart` apart, and their elements lie `step` apart.
void DivideBySums(int count, int apart, int step, float epsilon, float* matrix) {
  for (int line = 0; line < count; ++line) {
    float sum = 0;
    for (int i = 0; i < count; ++i) sum += matrix[line * apart + i * step];
    for (int i = 0; i < count; ++i) matrix[line * apart + i * step] /= sum + epsilon;
  }
}

void Sinkhorn(const HyperConnectionShape& shape, float* matrix) {
  const int count = shape.count;
  const std::span all(matrix, static_cast<size_t>(count) * count);
  for (size_t first = 0; first < all.size(); first += count) {
    const float highest = std::ranges::max(all.subspan(first, count));
    for (float& value : all.subspan(first, count)) value = std::exp(value - highest);
  }
  DivideBySums(count, count, 1, 0, matrix);
  for (float& value : all) value += shape.epsilon;
  for (int round = 0; round < shape.rounds; ++round) {
    if (round > 0) DivideBySums(count, count, 1, shape.epsilon, matrix);
    DivideBySums(count, 1, count, shape.epsilon, matrix);
  }
}

}  // namespace

void ProjectResiduals(const HyperConnectionShape& shape, std::span<const float> projection,
                      float norm_epsilon, const float* residuals, float* mix) {
  const std::span all(residuals, static_cast<size_t>(shape.count) * shape.hidden);
  const float inverse = InverseRms(all, norm_epsilon);
  for (size_t first = 0; first < projection.size(); first += all.size())
    *mix++ =
        inverse * static_cast<float>(std::inner_product(all.begin(), all.end(), &projection[first], 0.0));
}

void WeighResiduals(const HyperConnectionShape& shape, std::span<const float> scales,
                    std::span<const float> biases, float* mix) {
  for (int i = 0; i < std::ssize(biases); ++i) {
    const int part = std::min(i / shape.count, 2);
    mix[i] = mix[i] * scales[part] + biases[i];
    if (part == 0) mix[i] = Sigmoid(mix[i]) + shape.epsilon;
    if (part == 1) mix[i] = 2 * Sigmoid(mix[i]);
  }
  if (scales.size() > 1) Sinkhorn(shape, mix + shape.matrix_at());
}

void GatherResiduals(const HyperConnectionShape& shape, const float* mix, const float* residuals,
                     float* sum) {
  std::fill_n(sum, shape.hidden, 0.0F);
  for (int residual = 0; residual < shape.count; ++residual) {
    for (int i = 0; i < shape.hidden; ++i) sum[i] += mix[residual] * residuals[residual * shape.hidden + i];
  }
}

void ScatterToResiduals(const HyperConnectionShape& shape, const float* mix, const float* result,
                        float* residuals) {
  const std::vector<float> before(residuals, residuals + int64_t{shape.count} * shape.hidden);
  for (int to = 0; to < shape.count; ++to, residuals += shape.hidden) {
    for (int i = 0; i < shape.hidden; ++i) residuals[i] = mix[shape.out_at() + to] * result[i];
    for (int from = 0; from < shape.count; ++from) {
      const float weight = mix[shape.matrix_at() + from * shape.count + to];
      for (int i = 0; i < shape.hidden; ++i) residuals[i] += weight * before[from * shape.hidden + i];
    }
  }
}

}  // namespace iskra::cpu
