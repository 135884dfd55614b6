/* A model's config.json, and the estimates that are made from it. */
#include "fuzz.h"

#include "sizing/estimate/config.h"
#include "sizing/estimate/fit.h"

static void estimate(const struct shape *shape, const struct checkpoint *checkpoint,
                     struct plan plan)
{
    struct error err;
    struct sum sum;
    int64_t total = 0;

    if (!accepts(plan_complete(&plan, shape, checkpoint, &err)) ||
        !accepts(sum_in_detail(shape, &plan, &sum, &err)))
        return;
    for (size_t i = 0; i < sum.n_terms; i++) {
        require(sum.terms[i].bytes >= 0);
        total += sum.terms[i].bytes;
    }
    require(total == sum.bytes && sum.bytes <= SUM_MAX_BYTES);

    struct fit fit = fit_find(&sum, METHOD_DETAILED, &catalog_models[0]);

    require(fit.n_gpus == 0 || (fit.portion > 0 && fit.portion <= 1000));
}

static void estimate_each_way(const struct shape *shape, const struct checkpoint *checkpoint)
{
    estimate(shape, checkpoint, (struct plan){0});
    estimate(shape, checkpoint,
             (struct plan){MODE_INFERENCE, PRECISION_INT4, .attention = ATTENTION_EAGER});
    estimate(
        shape, checkpoint,
        (struct plan){MODE_LORA, .lora_rank = PLAN_MAX_LORA_RANK, .gradient_checkpointing = true});
    estimate(shape, checkpoint, (struct plan){MODE_QLORA});
    estimate(shape, checkpoint, (struct plan){MODE_TRAINING, .optimizer = OPTIMIZER_ADAFACTOR});
    estimate(shape, checkpoint,
             (struct plan){MODE_TRAINING, .attention = ATTENTION_EAGER,
                           .batch_size = PLAN_MAX_BATCH_SIZE,
                           .sequence_length = PLAN_MAX_SEQUENCE_LENGTH});
}

void fuzz_one(const struct buf *input)
{
    auto_strv struct strv notes = {0};
    struct checkpoint checkpoint = {0};
    struct shape shape = {0};
    struct error err;

    if (!accepts(config_read("config.json", input, &shape, &checkpoint, &notes, &err)))
        return;
    require(shape.parameters > 0 && shape.parameters <= SHAPE_MAX_PARAMETERS);
    require(shape.expert_parameters <= shape.linear_parameters);
    require(shape.linear_parameters <= shape.parameters);
    estimate_each_way(&shape, &checkpoint);
    /* As with --params. */
    shape_set_parameters(&shape, SHAPE_MAX_PARAMETERS);
    estimate_each_way(&shape, &checkpoint);
}
