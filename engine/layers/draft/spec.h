// What learned drafters have beside a decoder's blocks. They read *taps*: their target's residual after some
// of its layers. A batch that only fills the cache follows the target's own, row for row; any other makes
// drafts.
#pragma once

#include <vector>

#include "engine/layers/input/spec.h"

namespace iskra {

// A block drafter (DFlash, DSpark, DFlash2) caches keys and values of RMSNorm(fusion(taps)) for each position
// that the target has seen. Its layers run once, over the latest token and `block` - 1 masks.
struct BlockInputSpec {
  EmbeddingSpec tokens;
  LinearId fusion;
  VectorId fusion_norm;
  VectorId offsets =
      VectorId::kNone;  // [2][hidden], added to the embeddings of the latest token and of the masks.
};

// A multi-token prediction head (MTP; arXiv:2412.19437) runs once for each draft. A position's input is
// fusion([RMSNorm(its token's embedding); RMSNorm(the hidden state before it)]). Hidden states are saved in
// places that the batch names, and place 0 holds the zeros that come before position 0.
struct MtpInputSpec {
  EmbeddingSpec tokens;
  LinearId fusion;
  VectorId target_norm;  // Makes the tap a hidden state.
  VectorId embedding_norm;
  VectorId hidden_norm;
};

// DFlash2's residual. Around each sublayer, a channel is convolved over the block's earlier rows. A tap's
// weight is its base plus a term for the channel's group, which is projected from the sublayer's input.
struct ConvolvedResidualSpec {
  struct Weights {
    VectorId base;   // [input, output][tap][channel]
    LinearId terms;  // Gives [input, output][tap][group].
  };

  int taps = 0;
  int group = 0;
  std::vector<Weights> blocks;

  int Terms(int hidden) const { return 2 * taps * (hidden / group); }
};

// What makes a model a drafter, and how it picks tokens from its logits.
struct DraftSpec {
  std::vector<int> taps;  // The target's residual is read after this many of its layers.

  int block = 0;  // 0 for an MTP head.
  int mask_token = 0;
  int first_draft_row = 0;  // Of the block: 1 if the masks predict their own positions.
  bool causal = false;      // Otherwise a row sees its whole block.

  // A Markov head: a row's logits gain successors * (predecessors[the token before] * gate(its hidden
  // state)).
  int rank = 0;
  int candidates = 0;  // If not 0, only this many of the best logits stay.
  LinearId predecessors = LinearId::kNone;
  LinearId successors = LinearId::kNone;
  LinearId gate = LinearId::kNone;
  // Weights for the hidden state and for the predecessor's row, and then a bias: the logit of a draft's
  // chance.
  VectorId confidence = VectorId::kNone;
};

}  // namespace iskra
