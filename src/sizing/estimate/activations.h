/* The tensors that transformers makes for one token, in bytes, as bench/estimate.py finds them. */
#pragma once

#include "sizing/estimate/plan.h"

struct activations {
    wide kept;    /* by all layers, from the forward pass for the backward one */
    wide passing; /* by the one layer that is being computed, at its worst */
    wide logits;  /* with what the loss makes of them */
};

struct activations activations_per_token(const struct shape *shape, const struct plan *plan);
