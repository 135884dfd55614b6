#include "sizing/estimate/sum.h"

#include "sizing/estimate/activations.h"

#include <inttypes.h>

/* Allowances, which were chosen and not measured. */
#define LIBRARIES_BYTES (256 * MIB)
#define LASTING_SLACK_PERCENT 2
#define PASSING_SLACK_PERCENT 20

#define RULE_TRAINING_OVERHEAD 4
#define RULE_MARGIN_PERCENT 20

#define FP32 4
#define COUNT(number) shape_format_count((int64_t)(number)).text

enum lifetime {
    LASTING, /* and divisible among cards */
    RENEWED, /* divisible too, but allocated again and again */
    PASSING,
    OVERHEAD, /* no tensor */
    N_LIFETIMES
};

struct tally {
    const struct shape *shape;
    const struct plan *plan;
    struct sum sum;
    wide bytes[N_LIFETIMES];
    wide tokens, table;  /* in a batch; the parameters of the embedding */
    wide number, stored; /* the bytes of a number in the arithmetic, and of an unquantized weight */
};

static void add(struct tally *tally, enum lifetime lifetime, const char *name, const char *label,
                wide bytes, struct word how)
{
    if (bytes <= 0)
        return;
    /* One term at the limit is enough for the sum to be refused. */
    bytes = bytes > SUM_MAX_BYTES ? SUM_MAX_BYTES + 1 : bytes;
    tally->sum.terms[tally->sum.n_terms++] = (struct term){name, label, (int64_t)bytes, how};
    tally->sum.bytes += (int64_t)bytes;
    tally->bytes[lifetime] += bytes;
}

static struct word size_text(wide bytes)
{
    return quantity_approximate_bytes(bytes > SUM_MAX_BYTES ? SUM_MAX_BYTES : (int64_t)bytes);
}

/* With the scales: bitsandbytes has one in fp32 for every 64 weights of 4 bits. */
static int sixteenths_of_byte(enum precision precision)
{
    return 2 * precision_bits(precision) + (precision == PRECISION_INT4);
}

static wide count_quantized(const struct shape *shape, const struct plan *plan)
{
    wide spared = shape->traits & PLAIN_MLP_OUTPUT
                      ? (wide)shape->layers * shape->hidden * shape->mlp_width
                      : 0;

    if (!precision_is_quantized(plan->precision))
        return 0;
    return plan->only_experts_quantized ? shape->expert_parameters
                                        : max_wide(shape->linear_parameters - spared, 0);
}

static void add_weights(struct tally *tally)
{
    const struct shape *shape = tally->shape;
    const struct plan *plan = tally->plan;
    wide quantized = count_quantized(shape, plan);
    wide plain = shape->parameters - quantized;
    int sixteenths = sixteenths_of_byte(plan->precision);
    struct word how = word_format("%s x %d bytes", COUNT(plain), (int)tally->stored);

    if (quantized)
        how = word_format("%s x %g bits, and the other %s", COUNT(quantized), sixteenths / 2.0,
                          how.text);
    add(tally, LASTING, "weights", "Weights", quantized * sixteenths / 16 + plain * tally->stored,
        how);
}

static void add_adapters(struct tally *tally)
{
    struct matrices adapted = shape_dense_matrices(tally->shape);
    wide count = tally->plan->lora_rank * (adapted.inputs + adapted.outputs);

    tally->sum.trained_parameters = count > SUM_MAX_BYTES ? SUM_MAX_BYTES : (int64_t)count;
    add(tally, LASTING, "adapters", "Adapters", count * FP32,
        word_format("%s x 4 bytes: rank %" PRId64 " on %d linear layers",
                    COUNT(tally->sum.trained_parameters), tally->plan->lora_rank,
                    (int)adapted.count));
}

static void add_autocast_copies(struct tally *tally)
{
    const struct plan *plan = tally->plan;
    wide head = plan->head == HEAD_LM && plan_is_mixed(plan) ? tally->table : 0;
    wide layers = plan_has_adapters(plan) ? tally->sum.trained_parameters
                  : plan_is_mixed(plan)   ? tally->shape->linear_parameters
                                          : 0;

    if (tally->number < FP32)
        add(tally, LASTING, "autocast_copies", "Copies in 16 bits", (head + layers) * tally->number,
            word_format("%s x 2 bytes, for mixed precision", COUNT(head + layers)));
}

/* Returns the bytes that its step needs for a moment. */
static wide add_gradients_and_optimizer(struct tally *tally)
{
    struct matrices matrices = shape_dense_matrices(tally->shape);
    bool adapts = plan_has_adapters(tally->plan);
    wide count = tally->sum.trained_parameters;
    int each = adapts ? FP32 : (int)tally->stored;
    wide state = 0, step = 0;
    struct word how = {""};

    add(tally, LASTING, "gradients", "Gradients", count * each,
        word_format("%s x %d bytes", COUNT(count), each));
    switch (tally->plan->optimizer) {
    case OPTIMIZER_ADAMW:
    case OPTIMIZER_ADAMW_FUSED:
        step = tally->plan->optimizer == OPTIMIZER_ADAMW ? count * each : 0;
        state = count * 2 * each;
        how = word_format("%s x 2 moments x %d bytes", COUNT(count), each);
        break;
    case OPTIMIZER_ADAMW_8BIT:
        state = count * 2 + count * 2 * FP32 / 256;
        how = word_format("%s x 2 moments x 1 byte, and their scales", COUNT(count));
        break;
    case OPTIMIZER_ADAFACTOR:
        state = FP32 * (matrices.inputs + matrices.outputs + 2 * tally->shape->vocabulary);
        step = adapts ? 0 : 3 * FP32 * max_wide(matrices.largest, tally->table);
        how = word_format("4 bytes for each row and column of a matrix");
        break;
    case OPTIMIZER_MOMENTUM:
        state = count * each;
        how = word_format("%s x 1 moment x %d bytes", COUNT(count), each);
        break;
    case OPTIMIZER_SGD:
        break;
    }
    add(tally, LASTING, "optimizer", "Optimizer", state, how);
    return step;
}

static struct word per_token(const struct tally *tally, wide bytes, const char *why)
{
    return word_format("%" PRId64 " x %" PRId64 " tokens x %s, %s", tally->plan->batch_size,
                       tally->plan->sequence_length, size_text(bytes).text, why);
}

static void add_logits(struct tally *tally, wide positions, wide bytes_each)
{
    int64_t vocabulary = tally->shape->vocabulary;

    add(tally, PASSING, "logits", "Logits", positions * bytes_each,
        word_format("%" PRId64 " token%s x a vocabulary of %" PRId64 " x %d bytes",
                    (int64_t)positions, plural((int64_t)positions), vocabulary,
                    (int)(bytes_each / max_i64(vocabulary, 1))));
}

static wide unpacked_matrix(const struct tally *tally)
{
    return precision_is_quantized(tally->plan->precision)
               ? shape_dense_matrices(tally->shape).largest * tally->number
               : 0;
}

static void add_training(struct tally *tally)
{
    const struct plan *plan = tally->plan;
    struct activations each = activations_per_token(tally->shape, plan);
    wide kept = tally->tokens * each.kept, logits = tally->tokens * each.logits;

    if (plan_has_adapters(plan))
        add_adapters(tally);
    else
        tally->sum.trained_parameters = tally->shape->parameters;
    add_autocast_copies(tally);

    wide step = add_gradients_and_optimizer(tally);
    wide backward = tally->tokens * each.passing + unpacked_matrix(tally);
    /* The embedding's gradient is made whole before it is added, and a tied head's meets it. */
    int tables = plan_has_adapters(plan)                                       ? 0
                 : plan->head == HEAD_LM && (tally->shape->traits & TIED_HEAD) ? 3
                                                                               : 1;
    wide embedding = tables * tally->table * tally->stored;

    add(tally, PASSING, "activations", "Activations", kept,
        per_token(tally, each.kept,
                  plan->gradient_checkpointing ? "the layers' inputs"
                                               : "kept for the backward pass"));
    add_logits(tally, tally->tokens, each.logits);

    /* These come after the logits are freed, and the last two after the activations are. */
    wide late = max_wide(step, embedding) - kept;
    bool is_step = backward < late && step >= embedding;
    const char *what = is_step           ? "the optimizer's step"
                       : backward < late ? "the embedding's gradient"
                                         : "one layer's backward pass";
    wide size = backward >= late ? backward : late + kept;

    add(tally, is_step ? RENEWED : PASSING, "workspace", "Workspace",
        max_wide(backward, late) - logits,
        word_format("%s for %s%s", size_text(size).text, what,
                    logits || backward < late ? ", less what is freed by then" : ""));
}

/* Returns the bytes that sliding windows save. */
static wide add_kv_cache(struct tally *tally)
{
    const struct shape *shape = tally->shape;
    const struct plan *plan = tally->plan;
    /* A decoder's layer keeps the encoder's keys as well as its own. */
    int64_t layers = shape->cross_layers ? 2 * shape->cross_layers : shape->layers;
    int64_t beyond = shape->window_layers ? max_i64(plan->sequence_length - shape->window, 0) : 0;
    int64_t numbers = shape->latent.kv_rank ? shape->latent.kv_rank + shape->latent.rope_size
                                            : 2 * shape->kv_heads * shape->head_size;
    int sixteenths = sixteenths_of_byte(plan->kv_precision);
    wide saved = (wide)plan->batch_size * beyond * shape->window_layers * numbers * sixteenths / 16;
    struct word width = shape->latent.kv_rank ? word_format("%" PRId64 " latent", numbers)
                                              : word_format("2 x %" PRId64 " heads x %" PRId64,
                                                            shape->kv_heads, shape->head_size);
    struct word window = word_format("; %" PRId64 " layers keep only %" PRId64 " tokens",
                                     shape->window_layers, shape->window);

    add(tally, RENEWED, "kv_cache", "KV cache",
        tally->tokens * layers * numbers * sixteenths / 16 - saved,
        word_format("%" PRId64 " x %" PRId64 " tokens x %" PRId64 " layers x %s x %g byte%s%s",
                    plan->batch_size, plan->sequence_length, layers, width.text, sixteenths / 16.0,
                    sixteenths == 16 ? "" : "s", saved ? window.text : ""));
    return saved;
}

static void add_inference(struct tally *tally)
{
    const struct plan *plan = tally->plan;
    struct activations each = activations_per_token(tally->shape, plan);
    bool generates = plan_has_kv_cache(plan, tally->shape);
    wide beyond_window = generates ? add_kv_cache(tally) : 0;
    /* An encoder has finished before its decoder's cache fills. */
    wide later = tally->shape->cross_layers ? tally->bytes[RENEWED] : 0;

    add(tally, PASSING, "activations", "Activations", tally->tokens * each.passing - later,
        per_token(tally, each.passing,
                  later ? "less the cache, which comes later" : "in one layer at a time"));
    add_logits(tally, generates ? plan->batch_size : tally->tokens, each.logits);
    add(tally, PASSING, "beyond_window", "Beyond the window", beyond_window,
        word_format("transformers holds a prompt's older keys until the next token"));
    add(tally, PASSING, "workspace", "Workspace", unpacked_matrix(tally),
        word_format("the largest matrix, unpacked"));
}

int sum_in_detail(const struct shape *shape, const struct plan *plan, struct sum *ret_sum,
                  struct error *err)
{
    wide number = precision_bits(plan->compute) / 8;
    struct tally tally = {
        .shape = shape,
        .plan = plan,
        .tokens = (wide)plan->batch_size * plan->sequence_length,
        .table = (wide)shape->vocabulary * shape->embedding_width,
        .number = number,
        .stored = plan_is_mixed(plan) ? FP32 : number,
    };

    add_weights(&tally);
    if (plan->mode == MODE_INFERENCE)
        add_inference(&tally);
    else
        add_training(&tally);
    tally.sum.tensor_bytes = tally.sum.bytes;

    wide divisible_slack = (tally.bytes[LASTING] * LASTING_SLACK_PERCENT +
                            tally.bytes[RENEWED] * PASSING_SLACK_PERCENT) /
                           100;

    tally.sum.divisible_bytes =
        (int64_t)(tally.bytes[LASTING] + tally.bytes[RENEWED] + divisible_slack);
    add(&tally, OVERHEAD, "allocator", "Allocator overhead",
        divisible_slack + tally.bytes[PASSING] * PASSING_SLACK_PERCENT / 100,
        word_format("assumed: %d%% of what stays, %d%% of what comes and goes",
                    LASTING_SLACK_PERCENT, PASSING_SLACK_PERCENT));
    add(&tally, OVERHEAD, "libraries", "CUDA libraries", LIBRARIES_BYTES,
        word_format("assumed: their kernels and workspaces"));
    if (tally.sum.bytes > SUM_MAX_BYTES)
        return error_invalid(err,
                             "that comes to more than %s of GPU memory. Check --batch-size and "
                             "--sequence-length.",
                             size_text(SUM_MAX_BYTES).text);
    *ret_sum = tally.sum;
    return 0;
}

struct sum sum_by_rule_of_thumb(int64_t parameters, enum precision precision)
{
    struct tally tally = {.sum.trained_parameters = parameters};
    wide weights = (wide)parameters * precision_bits(precision) / 8;

    add(&tally, LASTING, "weights", "Weights", weights,
        word_format("%s x %g bytes", COUNT(parameters), precision_bits(precision) / 8.0));
    add(&tally, LASTING, "training_overhead", "Training", weights * (RULE_TRAINING_OVERHEAD - 1),
        word_format("gradients, optimizer and activations, to make %d x the weights",
                    RULE_TRAINING_OVERHEAD));
    tally.sum.tensor_bytes = tally.sum.bytes;
    add(&tally, OVERHEAD, "margin", "Safety margin",
        (wide)tally.sum.bytes * RULE_MARGIN_PERCENT / 100,
        word_format("%d%% of %s", RULE_MARGIN_PERCENT, size_text(tally.sum.bytes).text));
    tally.sum.divisible_bytes = tally.sum.bytes;
    return tally.sum;
}
