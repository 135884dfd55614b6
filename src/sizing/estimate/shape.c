#include "sizing/estimate/shape.h"

#include "base/strv.h"

#include <ctype.h>
#include <math.h>
#include <strings.h>

#define MIN_PARAMETERS 1000
#define MILLION 1000000LL
#define BILLION 1000000000LL

static void add_matrix(struct matrices *sum, wide inputs, wide outputs)
{
    sum->count++;
    sum->weights += inputs * outputs;
    sum->inputs += inputs;
    sum->outputs += outputs;
    sum->largest = max_wide(sum->largest, inputs * outputs);
}

static void add_blocks(struct matrices *sum, struct matrices block, int64_t times)
{
    sum->count += block.count * times;
    sum->weights += block.weights * times;
    sum->inputs += block.inputs * times;
    sum->outputs += block.outputs * times;
    sum->largest = max_wide(sum->largest, times ? block.largest : 0);
}

struct matrices shape_attention(const struct shape *shape)
{
    int64_t queries = shape->heads * shape->head_size, keys = shape->kv_heads * shape->head_size;
    int64_t values = shape->heads * shape_value_size(shape);
    struct matrices sum = {0};

    if (shape->latent.kv_rank) {
        if (shape->latent.q_rank)
            add_matrix(&sum, shape->hidden, shape->latent.q_rank);
        add_matrix(&sum, shape->latent.q_rank ?: shape->hidden, queries);
        add_matrix(&sum, shape->hidden, shape->latent.kv_rank + shape->latent.rope_size);
        add_matrix(&sum, shape->latent.kv_rank,
                   queries - shape->heads * shape->latent.rope_size + values);
    } else if (shape->traits & FUSED_QKV) {
        add_matrix(&sum, shape->hidden, queries + 2 * keys);
    } else {
        add_matrix(&sum, shape->hidden, queries);
        add_matrix(&sum, shape->hidden, keys);
        add_matrix(&sum, shape->hidden, keys);
    }
    add_matrix(&sum, values, shape->hidden);
    return sum;
}

struct matrices shape_mlp(const struct shape *shape, int64_t width)
{
    struct matrices sum = {0};

    if (!width)
        return sum;
    add_matrix(&sum, shape->hidden, shape->traits & FUSED_GATE ? 2 * width : width);
    if ((shape->traits & GATED_MLP) && !(shape->traits & FUSED_GATE))
        add_matrix(&sum, shape->hidden, width);
    add_matrix(&sum, width, shape->hidden);
    return sum;
}

struct matrices shape_dense_matrices(const struct shape *shape)
{
    struct matrices sum = {0};

    add_blocks(&sum, shape_attention(shape), shape->layers + shape->cross_layers);
    add_blocks(&sum, shape_mlp(shape, shape->mlp_width), shape->layers - shape->experts.layers);
    add_blocks(&sum, shape_mlp(shape, shape->experts.shared_width), shape->experts.layers);
    return sum;
}

static wide if_trait(const struct shape *shape, enum trait trait, wide count)
{
    return shape->traits & trait ? count : 0;
}

static wide count_biases(const struct shape *shape)
{
    wide attention = if_trait(shape, QKV_BIAS, shape_attention(shape).outputs - shape->hidden) +
                     if_trait(shape, OUT_BIAS, shape->hidden);
    wide mlps =
        shape_mlp(shape, shape->mlp_width).outputs * (shape->layers - shape->experts.layers);
    wide experts = shape_mlp(shape, shape->experts.width).outputs + 1; /* and the router's */

    return attention * (shape->layers + shape->cross_layers) +
           if_trait(shape, MLP_BIAS, mlps + experts * shape->experts.count * shape->experts.layers);
}

static wide count_norms(const struct shape *shape)
{
    int stacks = shape->cross_layers ? 2 : 1;
    wide norms = shape->layers * shape->norms_per_layer + shape->cross_layers +
                 if_trait(shape, EMBEDDING_NORM, stacks) + (shape->traits & POST_NORM ? 0 : stacks);
    wide in_attention = if_trait(shape, QK_NORM, 2 * shape->head_size) + shape->latent.q_rank +
                        shape->latent.kv_rank;

    return norms * shape->hidden * (shape->traits & NORM_BIAS ? 2 : 1) +
           in_attention * shape->layers;
}

static wide count_ends(const struct shape *shape)
{
    wide table = (wide)shape->vocabulary * shape->embedding_width;
    wide head =
        (shape->traits & TIED_HEAD ? 0 : table) + if_trait(shape, HEAD_BIAS, shape->vocabulary);

    return table + if_trait(shape, LM_HEAD, head) +
           if_trait(shape, LEARNED_POSITIONS, (wide)shape->positions * shape->hidden) +
           if_trait(shape, POOLER, (wide)shape->hidden * (shape->hidden + 1));
}

int shape_count(struct shape *shape, struct error *err)
{
    wide n_experts = (wide)shape->experts.count * shape->experts.layers;
    wide experts = shape_mlp(shape, shape->experts.width).weights * n_experts;
    wide linear = shape_dense_matrices(shape).weights + experts;
    wide all = linear + n_experts * shape->hidden + count_biases(shape) + count_norms(shape) +
               count_ends(shape) + shape->other_parameters;

    if (all > SHAPE_MAX_PARAMETERS)
        return error_invalid(err, "its sizes come to %.3g parameters, and the most is %s.",
                             (double)all, shape_format_count(SHAPE_MAX_PARAMETERS).text);
    shape->parameters = (int64_t)all;
    shape->linear_parameters = (int64_t)linear;
    shape->expert_parameters = (int64_t)experts;
    return 0;
}

void shape_set_parameters(struct shape *shape, int64_t parameters)
{
    shape->linear_parameters = (wide)shape->linear_parameters * parameters / shape->parameters;
    shape->expert_parameters = (wide)shape->expert_parameters * parameters / shape->parameters;
    shape->parameters = parameters;
    shape->source = COUNT_GIVEN;
}

struct shape shape_typical(int64_t parameters)
{
    static const struct size {
        int64_t up_to, hidden, heads, kv_heads, vocabulary;
    } sizes[] = {
        {5 * MILLION, 128, 2, 2, 32000},      {50 * MILLION, 384, 6, 6, 32000},
        {250 * MILLION, 768, 12, 12, 50000},  {700 * MILLION, 1024, 16, 8, 128000},
        {2 * BILLION, 2048, 16, 8, 128000},   {5 * BILLION, 3072, 24, 8, 128000},
        {10 * BILLION, 4096, 32, 8, 128000},  {40 * BILLION, 5120, 40, 8, 128000},
        {150 * BILLION, 8192, 64, 8, 128000}, {INT64_MAX, 16384, 128, 8, 128000},
    };
    const struct size *size = sizes;

    while (parameters > size->up_to)
        size++;

    struct shape shape = {
        .traits = GATED_MLP | RMS_NORM | LM_HEAD | (parameters <= 5 * BILLION ? TIED_HEAD : 0),
        .hidden = size->hidden,
        .mlp_width = size->hidden * 7 / 2,
        .norms_per_layer = 2,
        .heads = size->heads,
        .kv_heads = size->kv_heads,
        .head_size = size->hidden / size->heads,
        .vocabulary = min_i64(size->vocabulary, parameters / size->hidden / 2),
        .embedding_width = size->hidden,
        .source = COUNT_GIVEN,
        .parameters = parameters,
    };
    int64_t layer = shape_attention(&shape).weights + shape_mlp(&shape, shape.mlp_width).weights;

    shape.linear_parameters = parameters - (int64_t)count_ends(&shape);
    shape.layers = max_i64(1, (shape.linear_parameters + layer / 2) / layer);
    return shape;
}

/* Returns 0 for what is not a unit of count. */
static double unit_factor(const char *unit)
{
    static const struct {
        const char *name;
        double factor;
    } units[] = {
        {"", 1},    {"k", 1e3},  {"thousand", 1e3}, {"m", 1e6},  {"million", 1e6},   {"b", 1e9},
        {"g", 1e9}, {"bn", 1e9}, {"billion", 1e9},  {"t", 1e12}, {"trillion", 1e12},
    };

    for (size_t i = 0; i < ARRAY_LEN(units); i++)
        if (strcasecmp(unit, units[i].name) == 0)
            return units[i].factor;
    return 0;
}

int shape_parse_parameters(const char *text, int64_t *ret_parameters, struct error *err)
{
    auto_buf struct buf plain = {0};
    bool has_comma = strchr(text, ',');

    for (const char *c = text; *c; c++) {
        bool groups = c > text && isdigit((unsigned char)c[-1]) && strspn(c + 1, "0123456789") == 3;

        if (!strchr("_ \t", *c) && !(*c == ',' && groups))
            buf_add(&plain, c, 1);
    }

    const char *digits = buf_text(&plain);
    struct word number = word_format("%.*s", (int)strspn(digits, "0123456789.eE+"), digits);
    char *end;
    double value = strtod(number.text, &end);
    const char *unit = digits + (end - number.text);

    if (has_comma && *unit)
        return error_invalid(err, "a comma is ambiguous. Write decimals with a point, as in 1.5B.");
    if (unit > digits && tolower((unsigned char)*unit) == 'x')
        return error_invalid(err, "experts share some layers, so give the total (8x7B has 46.7B), "
                                  "or the model's config.json.");
    if (unit == digits || !unit_factor(unit))
        return error_invalid(err, "expected a count such as 110M, 7B or 7e9.");
    value = round(value * unit_factor(unit));
    if (value > SHAPE_MAX_PARAMETERS)
        return error_invalid(err, "too many. The most is %s.",
                             shape_format_count(SHAPE_MAX_PARAMETERS).text);
    if (value < MIN_PARAMETERS && value > 0 && !*unit)
        return error_invalid(err, "that is too few for a model. Did you mean %sB or %sM?",
                             number.text, number.text);
    if (value < MIN_PARAMETERS)
        return error_invalid(err, "too few. The least is %d.", MIN_PARAMETERS);
    *ret_parameters = (int64_t)value;
    return 0;
}

struct word shape_format_count(int64_t count)
{
    static const char *const units[] = {"", "K", "M", "B", "T"};
    double value = (double)count;
    size_t unit = 0;

    for (; value >= 999.5 && unit + 1 < ARRAY_LEN(units); unit++)
        value /= 1000;
    return word_format("%.3g%s", value, units[unit]);
}
