// The random models that the selftest runs.
#pragma once

#include <string>
#include <vector>

#include "engine/checks/random_drafter.h"
#include "engine/checks/random_model.h"
#include "engine/checks/step_script.h"

namespace iskra {

struct SelftestCase {
  std::string name;
  RandomModel model;
  ScriptOptions options;
  // For the RMS error of a row of logits over their RMS. FP16 operands cost about 1e-3; a wrong index costs
  // 0.1.
  double tolerance = 1e-2;
  // For a model of one layer with an indexer, in which rounding can tip a choice between entries: the same
  // for its scores. The twin then checks the device's choice, and takes it.
  double score_tolerance = 0;
};

struct DrafterCase {
  std::string name;
  RandomDrafterKind kind;
  RandomModel target;
  // Its target's error comes before its own.
  double tolerance = 2e-2;
};

// Each is in the cases.cc of its folder in engine/layers.
using Cases = std::vector<SelftestCase>;
void AddAttentionCases(Cases& cases);
void AddCompressedAttentionCases(Cases& cases);
void AddDeltaNetCases(Cases& cases);
void AddHyperConnectionCases(Cases& cases);
void AddMlpCases(Cases& cases);
void AddMoeCases(Cases& cases);
void AddPerLayerInputCases(Cases& cases);
void AddResidualCases(Cases& cases);

Cases SelftestCases();
std::vector<DrafterCase> DrafterCases();

}  // namespace iskra
