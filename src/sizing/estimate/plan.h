/* How a model is going to be used. */
#pragma once

#include "sizing/estimate/shape.h"

#define PLAN_MAX_BATCH_SIZE (1 << 20)
#define PLAN_MAX_SEQUENCE_LENGTH (1 << 24)
#define PLAN_MAX_LORA_RANK 4096

/* In each of these, 0 is "not stated". */

enum method {
    METHOD_DETAILED = 1,
    METHOD_RULE_OF_THUMB
};

enum mode {
    MODE_INFERENCE = 1,
    MODE_LORA,
    MODE_QLORA,
    MODE_TRAINING
};

enum precision {
    PRECISION_FP32 = 1,
    PRECISION_BF16,
    PRECISION_FP16,
    PRECISION_BF16_TRUE, /* training without weights in fp32 */
    PRECISION_FP8,
    PRECISION_INT8,
    PRECISION_INT4
};

enum optimizer {
    OPTIMIZER_ADAMW = 1,
    OPTIMIZER_ADAMW_FUSED,
    OPTIMIZER_ADAMW_8BIT,
    OPTIMIZER_ADAFACTOR,
    OPTIMIZER_MOMENTUM,
    OPTIMIZER_SGD
};

enum attention {
    ATTENTION_SDPA = 1,
    ATTENTION_FLASH,
    ATTENTION_EAGER
};

enum head {
    HEAD_LM = 1,
    HEAD_NONE
};

struct plan {
    enum mode mode;
    enum precision precision, kv_precision;
    enum optimizer optimizer;
    enum attention attention;
    enum head head;
    int64_t batch_size, sequence_length, lora_rank;
    bool gradient_checkpointing;

    /* Set by plan_complete. */
    enum precision compute; /* of activations, and of the weights that are not quantized */
    bool only_experts_quantized;
};

/* What a config says of its stored weights. */
struct checkpoint {
    enum precision dtype, quantization;
    bool only_experts_quantized;
};

/* The values of one enum, from 1 up to a NULL. Each is its name, and then its synonyms. */
typedef const char *const choices[];

extern choices method_names, mode_names, precision_names, optimizer_names, attention_names,
    head_names;

/* Ignores case and punctuation, and returns 0 if there is no such value. */
int choice_find(choices names, const char *text);

/* The same, but fails with a list of the values. The caller names the input. */
int choice_parse(choices names, const char *text, struct error *err);

struct word choice_name(choices names, int value);

/* Fills in what is not stated, and refuses what does not go together. */
int plan_complete(struct plan *plan, const struct shape *shape, const struct checkpoint *checkpoint,
                  struct error *err);

static inline bool precision_is_quantized(enum precision precision)
{
    return precision >= PRECISION_FP8;
}

/* Of one number, without the scales that quantized ones share. */
static inline int precision_bits(enum precision precision)
{
    return precision == PRECISION_FP32         ? 32
           : precision == PRECISION_INT4       ? 4
           : precision_is_quantized(precision) ? 8
                                               : 16;
}

static inline bool plan_has_adapters(const struct plan *plan)
{
    return plan->mode == MODE_LORA || plan->mode == MODE_QLORA;
}

/* Whether it computes in 16 bits from tensors in fp32: those of mixed precision, or those that peft
 * makes of whatever is not quantized. */
static inline bool plan_is_mixed(const struct plan *plan)
{
    if (plan_has_adapters(plan))
        return precision_is_quantized(plan->precision);
    return plan->mode == MODE_TRAINING &&
           (plan->precision == PRECISION_BF16 || plan->precision == PRECISION_FP16);
}

static inline bool plan_has_kv_cache(const struct plan *plan, const struct shape *shape)
{
    return plan->mode == MODE_INFERENCE && plan->head == HEAD_LM &&
           shape->structure != STRUCTURE_ENCODER;
}
