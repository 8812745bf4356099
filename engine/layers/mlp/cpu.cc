#include "engine/layers/mlp/cpu.h"

#include "engine/layers/kinds.h"

namespace iskra {

void CpuMlp::RunInto(const CpuStep& step, const CpuRows& normed, const CpuRows& out) const {
  const std::span<const CpuMatrix> gate_up = step.weights.parts(spec_.gate_up);
  step.Multiply(gate_up.first(1), normed, step.rows, gate_);
  step.Multiply(gate_up.last(1), normed, step.rows, up_);
  cpu::GateInPlace(spec_.gating, gate_.data, up_.data, static_cast<int>(step.rows * gate_.stride));
  step.Multiply(spec_.down, gate_, out);
}

void CpuMlp::RunExpert(const CpuStep& step, int64_t expert, const CpuRows& values, int first,
                       int count) const {
  const std::span<const CpuMatrix> gate_up = step.weights.parts(spec_.gate_up);
  const CpuRows own = values.From(first);
  const CpuRows gate = gate_.From(first);
  const CpuRows up = up_.From(first);
  CpuStep::MultiplyBand(gate_up[0], expert * spec_.width, spec_.width, own, count, gate);
  CpuStep::MultiplyBand(gate_up[1], expert * spec_.width, spec_.width, own, count, up);
  cpu::GateInPlace(spec_.gating, gate.data, up.data, static_cast<int>(count * gate.stride));
  CpuStep::MultiplyBand(step.weights.parts(spec_.down)[0], expert * step.spec.hidden, step.spec.hidden, gate,
                        count, own);
}

std::unique_ptr<Sublayer<Cpu>> NewLayer(const MlpSpec& spec, CpuPlanner& plan) {
  return std::make_unique<CpuMlp>(spec, plan, plan.rows);
}

}  // namespace iskra
