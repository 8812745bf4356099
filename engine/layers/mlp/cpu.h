#pragma once

#include "engine/cpu/cpu_step.h"
#include "engine/layers/layer.h"

namespace iskra {

class CpuMlp final : public Sublayer<Cpu> {
 public:
  // `rows` is the most that it takes.
  CpuMlp(const MlpSpec& spec, CpuPlanner& plan, int64_t rows)
      : spec_(spec), gate_(plan.Rows("gate", rows, spec.width)), up_(plan.Rows("up", rows, spec.width)) {}

  CpuBranch Run(const CpuStep& step, const CpuRows& normed) const override {
    RunInto(step, normed, step.buffers.result);
    return step.Result();
  }

  void RunInto(const CpuStep& step, const CpuRows& normed, const CpuRows& out) const;
  // Replaces some of `values` with one expert's outputs for them, on this thread.
  void RunExpert(const CpuStep& step, int64_t expert, const CpuRows& values, int first, int count) const;

 private:
  const MlpSpec& spec_;
  const CpuRows gate_;
  const CpuRows up_;
};

}  // namespace iskra
