// One batch on its way through the layers, on the CPU.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "engine/cpu/cpu_planner.h"
#include "engine/cpu/cpu_weights.h"
#include "engine/device/device.h"

namespace iskra {

// A row's result is the sum of its terms, in their order.
struct CpuBranch {
  struct Term {
    float weight;
    const float* values;
  };

  int row_terms = 1;
  std::vector<Term> terms;
};

// Where a drafter's layers find how to sample, and leave their picks.
struct CpuPicks {
  const SampleBatch& samples;
  std::vector<PickedToken> picked;  // Its size is the number of sample rows that have been used.
};

class CpuStep {
 public:
  struct RowOrigin {
    const SequenceRows* sequence;
    int position;
  };

  CpuStep(Workers& threads, const ModelSpec& model, const CpuWeights& held, const CpuBuffers& common,
          const Batch& work, CpuPicks* draft);

  int32_t IdOf(int32_t token) const { return token >= 0 ? token : buffers.slot_tokens[~token]; }
  void LookUp(const EmbeddingSpec& embedding, int32_t token, std::span<float> out) const;
  // Sets the residual and the cos/sin table.
  void Embed(const EmbeddingSpec& embedding) const;

  void Norm(const float* values, VectorId norm, float* out) const;
  // Of the residual; nothing for kNone.
  CpuRows Normalize(VectorId norm) const { return Normalize(norm, buffers.normed); }
  CpuRows Normalize(VectorId norm, const CpuRows& out) const;

  // The one way to multiply: by `count` of the matrix's rows from `first` on, on this thread. Their outputs
  // start each row of `out`.
  static void MultiplyBand(const CpuMatrix& matrix, int64_t first, int count, const CpuRows& input,
                           int tokens, const CpuRows& out);
  // The same on all threads, with the parts' outputs in a row.
  void Multiply(std::span<const CpuMatrix> parts, const CpuRows& input, int tokens, CpuRows out) const;
  void Multiply(LinearId linear, const CpuRows& input, const CpuRows& out) const {
    Multiply(weights.parts(linear), input, rows, out);
  }

  // A branch of the rows in `buffers.result`.
  CpuBranch Result() const;
  CpuBranch Product(LinearId linear, const CpuRows& input) const;
  void AddTo(const CpuRows& sums, const CpuBranch& branch) const;
  // The branch's own sum, in `buffers.result`, where its terms may lie only if they are the whole of it.
  CpuRows Finish(const CpuBranch& branch) const;

  // Copies the residual after this many layers to a drafter that wants it.
  void Tap(int layers) const;

  Workers& workers;
  const ModelSpec& spec;
  const CpuWeights& weights;
  const CpuBuffers& buffers;
  const Batch& batch;
  CpuPicks* const picks;
  const int rows;
  std::vector<RowOrigin> origins;
};

struct Cpu {
  using Planner = CpuPlanner;
  using Step = const CpuStep;
  using Activation = CpuRows;
  using Branch = CpuBranch;
};

}  // namespace iskra
