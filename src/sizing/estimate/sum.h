/* The GPU memory that a job will need, term by term. */
#pragma once

#include "sizing/estimate/plan.h"

#define SUM_MAX_TERMS 12
#define SUM_MAX_BYTES (1LL << 56)

struct term {
    const char *name, *label; /* for programs, and for people */
    int64_t bytes;
    struct word how;
};

/* All but the CUDA context, which depends on the card. */
struct sum {
    struct term terms[SUM_MAX_TERMS];
    size_t n_terms;
    int64_t bytes;
    int64_t tensor_bytes;    /* the part that PyTorch reports as allocated */
    int64_t divisible_bytes; /* the part that several cards can split among them */
    int64_t trained_parameters;
};

/* For a plan that is complete. */
int sum_in_detail(const struct shape *shape, const struct plan *plan, struct sum *ret_sum,
                  struct error *err);

/* That of Run:ai's tutorial on fractions: the weights, four times over, and a fifth more. */
struct sum sum_by_rule_of_thumb(int64_t parameters, enum precision precision);
