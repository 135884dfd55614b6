#include "sizing/estimate/activations.h"

#define FP32 4

struct pass {
    const struct shape *shape;
    const struct plan *plan;
    wide number;   /* the bytes of one, in the arithmetic */
    wide residual; /* and between layers */
    bool trains;   /* the model's own weights */
    bool casts;    /* each linear layer keeps a copy of its input, and shares none */
    wide mask;     /* the numbers in a token's row of it, or 0 */
    wide queries, keys, values, outputs; /* the numbers that attention takes and gives */
};

static bool has(const struct pass *pass, enum trait trait)
{
    return pass->shape->traits & trait;
}

static struct pass pass_of(const struct shape *shape, const struct plan *plan)
{
    bool eager = plan->attention == ATTENTION_EAGER;
    bool slides = shape->window_layers && plan->sequence_length >= shape->window;
    /* Padding and windows take a mask, and with a mask the shared keys are repeated for each head.
     */
    bool masked = eager || (plan->attention == ATTENTION_SDPA && (plan->batch_size > 1 || slides));
    wide kv_heads = masked ? shape->heads : shape->kv_heads;
    wide number = precision_bits(plan->compute) / 8;

    return (struct pass){
        .shape = shape,
        .plan = plan,
        .number = number,
        .residual = plan_is_mixed(plan) ? FP32 : number,
        .trains = plan->mode == MODE_TRAINING,
        .casts = number < FP32 && (plan_is_mixed(plan) || plan_has_adapters(plan)),
        .mask = masked ? plan->sequence_length : 0,
        .queries = (wide)shape->heads * shape->head_size,
        .keys = kv_heads * shape->head_size,
        .values = kv_heads * shape_value_size(shape),
        .outputs = (wide)shape->heads * shape_value_size(shape),
    };
}

/* A token's row of the attention matrix, in all heads. Fused kernels never store it. */
static wide scores(const struct pass *pass)
{
    return pass->plan->attention == ATTENTION_EAGER ? pass->shape->heads * pass->mask : 0;
}

/* The softmax is taken in fp32, so other arithmetic has the scores in both forms. */
static wide narrow_copy(const struct pass *pass)
{
    return pass->number < FP32 ? pass->number : 0;
}

static wide kept_by_norm(const struct pass *pass, wide width, wide number)
{
    if (!has(pass, RMS_NORM))
        return width * (pass->casts ? FP32 : number);
    return width * (FP32 + (!pass->trains ? 0 : has(pass, FLOAT_NORM) ? FP32 : number));
}

/* What a block of either kind keeps around its core. */
static wide kept_by_block(const struct pass *pass, struct matrices block, wide shared_inputs)
{
    return pass->number * ((pass->casts ? block.inputs : shared_inputs) +
                           block.count * pass->plan->lora_rank) +
           (has(pass, DROPOUT) ? pass->shape->hidden : 0);
}

static wide kept_by_attention(const struct pass *pass)
{
    const struct shape *shape = pass->shape;
    wide ranks = shape->latent.q_rank + shape->latent.kv_rank;
    wide normed =
        ranks + (has(pass, QK_NORM) ? (shape->heads + shape->kv_heads) * shape->head_size : 0);
    wide tensors = pass->queries + pass->keys + pass->values;
    wide per_score = FP32 + (has(pass, DROPOUT) ? 1 + pass->number : narrow_copy(pass)) +
                     (has(pass, CAPPED_LOGITS) ? pass->number : 0);

    /* The kernel's output is the last matrix's input, unless an adapter has copied it. */
    if (!scores(pass))
        tensors += pass->mask + (pass->casts && pass->trains ? 0 : pass->outputs);
    else if (!pass->casts)
        tensors += pass->outputs;
    return pass->number * tensors + scores(pass) * per_score +
           kept_by_norm(pass, normed, pass->number) +
           kept_by_block(pass, shape_attention(shape), shape->hidden + ranks);
}

/* The bytes that an MLP's non-linearity holds for each unit of its width. */
static wide per_unit(const struct pass *pass)
{
    wide gate = has(pass, GATED_MLP) ? 2 * pass->number : 0;

    /* Autocast takes its cube in fp32, and the rest follows. */
    if (has(pass, SPELT_OUT_GELU))
        return gate + 4 * (pass->casts ? FP32 : pass->number);
    return gate + (has(pass, RELU) && pass->trains ? 0 : pass->number);
}

static wide kept_by_mlp(const struct pass *pass, int64_t width)
{
    if (!width)
        return 0;
    return width * per_unit(pass) +
           kept_by_block(pass, shape_mlp(pass->shape, width), pass->shape->hidden + width);
}

/* A token is copied to each of its experts, and their outputs are weighted in fp32. */
static wide held_by_experts(const struct pass *pass)
{
    const struct shape *shape = pass->shape;

    return shape->experts.active * pass->residual * (2 * shape->hidden + 4 * shape->experts.width) +
           2 * FP32 * shape->experts.count;
}

static wide passing_in_inference(const struct pass *pass)
{
    const struct shape *shape = pass->shape;
    wide width = max_wide(shape->experts.layers < shape->layers ? shape->mlp_width : 0,
                          shape->experts.shared_width);
    wide per_width =
        has(pass, SPELT_OUT_GELU) ? 4 : 2 + has(pass, GATED_MLP) + has(pass, FUSED_GATE);
    wide mlp = max_wide(width * per_width * pass->number,
                        held_by_experts(pass) + (wide)shape->experts.active * shape->hidden * FP32);
    wide attention = pass->number * (3 * pass->queries + pass->keys + pass->values + pass->mask) +
                     scores(pass) * (2 * pass->number + (narrow_copy(pass) ? 2 : 1) * FP32);
    wide norm = 3 * FP32 * max_wide(shape->hidden, has(pass, QK_NORM) ? pass->queries : 0);

    return 4 * shape->hidden * pass->number + pass->mask * pass->number +
           max_wide(max_wide(mlp, attention), norm);
}

/* The gradients that flow through a layer. */
static wide passing_in_backward(const struct pass *pass)
{
    const struct shape *shape = pass->shape;
    wide width = max_wide(shape->mlp_width, (wide)shape->experts.active * shape->experts.width);

    return 2 * shape->hidden * pass->residual +
           max_wide(2 * width * (pass->casts ? FP32 : pass->number), scores(pass) * 2 * FP32);
}

static wide logits(const struct pass *pass)
{
    /* Training has the log-softmax and two gradients, all in fp32. Sampling has two copies. */
    int copies = pass->plan->mode == MODE_INFERENCE ? 2 : 3;
    wide own = pass->number * (1 + has(pass, CAPPED_LOGITS));

    return pass->plan->head == HEAD_LM ? pass->shape->vocabulary * (own + copies * FP32) : 0;
}

struct activations activations_per_token(const struct shape *shape, const struct plan *plan)
{
    struct pass pass = pass_of(shape, plan);

    if (plan->mode == MODE_INFERENCE)
        return (struct activations){.passing = passing_in_inference(&pass),
                                    .logits = logits(&pass)};

    wide norm = kept_by_norm(&pass, shape->hidden, pass.residual);
    wide attention = kept_by_attention(&pass);
    wide common = shape->norms_per_layer * norm + attention;
    wide dense = common + kept_by_mlp(&pass, shape->mlp_width);
    wide sparse = common + kept_by_mlp(&pass, shape->experts.shared_width) + held_by_experts(&pass);
    wide cross = shape->cross_layers ? norm + attention : 0;
    wide ends = norm + 2 * shape->hidden * pass.residual;
    struct activations sum = {
        .kept = ends + (shape->layers - shape->experts.layers) * dense +
                shape->experts.layers * sparse + shape->cross_layers * cross,
        .passing = passing_in_backward(&pass),
        .logits = logits(&pass),
    };

    /* Only each layer's input is kept, and one layer at a time is computed again. */
    if (plan->gradient_checkpointing) {
        sum.kept = ends + shape->layers * shape->hidden * pass.residual;
        sum.passing += max_wide(dense, shape->experts.layers ? sparse : 0) + cross;
    }
    return sum;
}
