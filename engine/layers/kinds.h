// Every kind of layer, on both devices. Each pair is defined by the cpu.cc and cuda.cc beside its spec.
#pragma once

#include <memory>

#include "engine/layers/layer.h"
#include "loader/model/spec.h"

namespace iskra {

struct Cpu;
struct Cuda;
class CpuPlanner;
class CudaPlanner;

#define ISKRA_LAYER(Role, Spec)                                            \
  std::unique_ptr<Role<Cpu>> NewLayer(const Spec& spec, CpuPlanner& plan); \
  std::unique_ptr<Role<Cuda>> NewLayer(const Spec& spec, CudaPlanner& plan)

ISKRA_LAYER(InputLayer, EmbeddingSpec);
ISKRA_LAYER(InputLayer, PerLayerEmbeddingSpec);
ISKRA_LAYER(InputLayer, BlockInputSpec);
ISKRA_LAYER(InputLayer, MtpInputSpec);

ISKRA_LAYER(Sublayer, AttentionSpec);
ISKRA_LAYER(Sublayer, CompressedAttentionSpec);
ISKRA_LAYER(Sublayer, DeltaNetSpec);
ISKRA_LAYER(Sublayer, MlpSpec);
ISKRA_LAYER(Sublayer, MoeSpec);
ISKRA_LAYER(Sublayer, PerLayerInputSpec);

ISKRA_LAYER(Residual, PlainResidualSpec);
ISKRA_LAYER(Residual, HyperConnectionSpec);
ISKRA_LAYER(Residual, ConvolvedResidualSpec);

ISKRA_LAYER(OutputLayer, HeadSpec);
ISKRA_LAYER(OutputLayer, DraftSpec);

#undef ISKRA_LAYER

}  // namespace iskra
