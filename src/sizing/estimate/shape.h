/* A transformer, as far as its memory depends on it. */
#pragma once

#include "model/quantity.h"

#define SHAPE_MAX_PARAMETERS 100000000000000LL

/* Holds any product of figures that are within their limits. */
typedef __int128 wide;

enum structure {
    STRUCTURE_DECODER,
    STRUCTURE_ENCODER,
    STRUCTURE_ENCODER_DECODER
};

enum trait {
    GATED_MLP = 1 << 0,
    FUSED_GATE = 1 << 1, /* one matrix for the gate and what it gates */
    FUSED_QKV = 1 << 2,
    QKV_BIAS = 1 << 3,
    OUT_BIAS = 1 << 4,
    MLP_BIAS = 1 << 5,
    NORM_BIAS = 1 << 6,
    HEAD_BIAS = 1 << 7,
    RMS_NORM = 1 << 8,   /* spelt out in Python, where each step keeps a tensor */
    FLOAT_NORM = 1 << 9, /* and scaled in fp32 too */
    QK_NORM = 1 << 10,
    LEARNED_POSITIONS = 1 << 11,
    EMBEDDING_NORM = 1 << 12,
    POST_NORM = 1 << 13, /* so there is none after the last layer */
    POOLER = 1 << 14,
    TIED_HEAD = 1 << 15,
    LM_HEAD = 1 << 16,
    EAGER_ATTENTION = 1 << 17, /* some versions of transformers have no other for it */
    SPELT_OUT_GELU = 1 << 18,
    RELU = 1 << 19,
    CAPPED_LOGITS = 1 << 20, /* and attention scores, by a tanh */
    DROPOUT = 1 << 21,
    PLAIN_MLP_OUTPUT = 1 << 22, /* that matrix is never quantized */
};

enum count_source {
    COUNT_OF_FAMILY,
    COUNT_GENERIC,
    COUNT_GIVEN
};

struct shape {
    struct word family; /* "" for a typical shape */
    enum structure structure;
    unsigned traits;
    int64_t layers; /* of both stacks */
    int64_t cross_layers;
    int64_t hidden, mlp_width, norms_per_layer;
    int64_t heads, kv_heads, head_size;
    int64_t vocabulary, embedding_width, positions;
    int64_t window, window_layers;

    struct {
        int64_t layers, count, active, width, shared_width;
    } experts;

    /* Multi-head latent attention, if kv_rank is not 0. */
    struct {
        int64_t q_rank, kv_rank, rope_size, value_size;
    } latent;

    wide other_parameters; /* what only its family has, and towers for images or sound */

    /* Set by shape_count or shape_set_parameters. */
    enum count_source source;
    int64_t parameters;
    int64_t linear_parameters; /* in the layers' matrices, which quantization shrinks */
    int64_t expert_parameters; /* the part of those in routed experts */
};

/* Sums over some linear layers. */
struct matrices {
    wide count, weights, inputs, outputs, largest;
};

/* Of one block. */
struct matrices shape_attention(const struct shape *shape);
struct matrices shape_mlp(const struct shape *shape, int64_t width);

/* Of the whole model, without routed experts. */
struct matrices shape_dense_matrices(const struct shape *shape);

static inline int64_t shape_value_size(const struct shape *shape)
{
    return shape->latent.kv_rank ? shape->latent.value_size : shape->head_size;
}

int shape_count(struct shape *shape, struct error *err);

/* Overrides the count, and scales its parts. */
void shape_set_parameters(struct shape *shape, int64_t parameters);

/* A decoder like today's open models of that size. */
struct shape shape_typical(int64_t parameters);

/* "7B", "1.5b", "7 billion", "7e9", "110_000_000", "110,000,000". The caller names the input. */
int shape_parse_parameters(const char *text, int64_t *ret_parameters, struct error *err);

/* "6.74B" */
struct word shape_format_count(int64_t count);

static inline wide max_wide(wide a, wide b)
{
    return a > b ? a : b;
}
