/* `gpuslice estimate`: what it prints. */
#include "cli/estimate.h"

#include <inttypes.h>

#define BF16_CAPABILITY 8

static bool is_detailed(const struct estimate *estimate)
{
    return estimate->method == METHOD_DETAILED;
}

static bool is_typical(const struct estimate *estimate)
{
    return !*estimate->shape.family.text;
}

static const char *accuracy(const struct estimate *estimate)
{
    if (!is_detailed(estimate))
        return "The rule ignores the batch, the sequence length and the CUDA context, and takes "
               "the "
               "size on a card's box. It can be several times too low.";
    if (is_typical(estimate) || estimate->shape.source != COUNT_OF_FAMILY)
        return "Not measured on a real GPU. Allow 20% either way, and a factor of 2 or more for "
               "the "
               "activations, logits and KV cache of a shape that is guessed.";
    return "Not measured on a real GPU. Allow 20% either way, and some hundreds of MiB for a small "
           "model.";
}

/* If it would save a quarter. */
static void suggest_checkpointing(const struct estimate *estimate, struct strv *notes)
{
    struct plan plan = estimate->plan;
    struct error ignored;
    struct sum sum;

    plan.gradient_checkpointing = true;
    if (is_detailed(estimate) && sum_in_detail(&estimate->shape, &plan, &sum, &ignored) == 0 &&
        sum.bytes < estimate->sum.bytes / 4 * 3)
        strv_take(notes,
                  xasprintf("--gradient-checkpointing would save %s.",
                            quantity_approximate_bytes(estimate->sum.bytes - sum.bytes).text));
}

static struct strv all_notes(const struct estimate *estimate)
{
    const struct shape *shape = &estimate->shape;
    const struct plan *plan = &estimate->plan;
    struct strv notes = strv_copy(&estimate->notes);
    auto_buf struct buf lack_bf16 = {0};
    bool split = false;

    for (const struct catalog_model *card = estimate->cards;
         card < estimate->cards + estimate->n_cards; card++) {
        split |= fit_find(&estimate->sum, estimate->method, card).n_gpus > 1;
        if (plan->compute == PRECISION_BF16 && card->family &&
            card->compute_major < BF16_CAPABILITY)
            buf_join(&lack_bf16, ", ", card->name);
    }
    if (shape->source == COUNT_GENERIC)
        strv_add(&notes, "If you know the exact count, add --params.");
    if (is_detailed(estimate) && is_typical(estimate))
        strv_add(&notes, "The shape is assumed. Give the model's config.json for its own.");
    if (shape->positions && plan->sequence_length > shape->positions)
        strv_take(&notes, xasprintf("The config provides for only %" PRId64 " positions.",
                                    shape->positions));
    if (shape->structure == STRUCTURE_ENCODER && plan->head == HEAD_NONE &&
        plan->mode != MODE_INFERENCE)
        strv_add(&notes,
                 "This is for classifying or embedding. For masked-token training, add --head lm.");
    if (lack_bf16.length)
        strv_take(&notes, xasprintf("Use fp16 in place of bf16 on: %s.", lack_bf16.data));
    if (split)
        strv_add(
            &notes,
            plan->mode == MODE_INFERENCE
                ? "A count of cards is the least, with weights and cache split evenly among them."
                : "A count of cards is the least, with weights, gradients and optimizer "
                  "sharded (FSDP, ZeRO-3).");
    suggest_checkpointing(estimate, &notes);
    return notes;
}

static json_t *json_choice(choices names, int value)
{
    return value ? json_text(choice_name(names, value).text) : json_null();
}

static json_t *json_nonzero(int64_t number)
{
    return json_optional(number ?: -1);
}

static json_t *json_nonempty(const char *text)
{
    return json_text(*text ? text : NULL);
}

static const char *structure_name(const struct shape *shape)
{
    static const char *const names[] = {[STRUCTURE_DECODER] = "decoder",
                                        [STRUCTURE_ENCODER] = "encoder",
                                        [STRUCTURE_ENCODER_DECODER] = "encoder-decoder"};

    return names[shape->structure];
}

static json_t *model_to_json(const struct estimate *estimate)
{
    static const char *const sources[] = {
        [COUNT_OF_FAMILY] = "config", [COUNT_GENERIC] = "approximate", [COUNT_GIVEN] = "given"};
    const struct shape *shape = &estimate->shape;
    json_t *model = json_object();

    json_put(model, "family", json_nonempty(shape->family.text));
    json_put(model, "parameters", json_integer(shape->parameters));
    json_put(model, "count", json_text(sources[shape->source]));
    if (!is_detailed(estimate)) {
        json_put(model, "shape", json_null());
        return model;
    }
    json_put(model, "shape.assumed", json_boolean(is_typical(estimate)));
    json_put(model, "shape.structure", json_text(structure_name(shape)));
    json_put(model, "shape.layers", json_integer(shape->layers));
    json_put(model, "shape.hidden_size", json_integer(shape->hidden));
    json_put(model, "shape.heads", json_integer(shape->heads));
    json_put(model, "shape.kv_heads", json_integer(shape->kv_heads));
    json_put(model, "shape.vocabulary", json_integer(shape->vocabulary));
    json_put(model, "shape.experts", json_integer(shape->experts.count));
    return model;
}

static void put_plan(json_t *report, const struct plan *plan)
{
    json_put(report, "mode", json_choice(mode_names, plan->mode));
    json_put(report, "precision", json_choice(precision_names, plan->precision));
    json_put(report, "kv_precision", json_choice(precision_names, plan->kv_precision));
    json_put(report, "batch_size", json_nonzero(plan->batch_size));
    json_put(report, "sequence_length", json_nonzero(plan->sequence_length));
    json_put(report, "lora_rank", json_nonzero(plan->lora_rank));
    json_put(report, "optimizer", json_choice(optimizer_names, plan->optimizer));
    json_put(report, "gradient_checkpointing", json_boolean(plan->gradient_checkpointing));
    json_put(report, "attention", json_choice(attention_names, plan->attention));
    json_put(report, "head", json_choice(head_names, plan->head));
}

static json_t *card_to_json(const struct estimate *estimate, const struct catalog_model *card)
{
    struct fit fit = fit_find(&estimate->sum, estimate->method, card);
    json_t *object = json_object();

    json_put(object, "model", json_text(card->name));
    json_put(object, "usable_mib", json_integer(fit_usable_mib(card)));
    json_put(object, "context_bytes", json_nonzero(fit.context_bytes));
    json_put(object, "total_bytes", json_integer(fit.total_bytes));
    json_put(object, "count", json_nonzero(fit.n_gpus));
    json_put(object, "portion",
             fit.n_gpus ? json_real((double)fit.portion / PORTION_WHOLE) : json_null());
    json_put(object, "request_mib", json_optional(fit.n_gpus ? fit.request_mib : -1));
    json_put(object, "flags", json_nonempty(fit.flags.text));
    if (!fit.mig_profile) {
        json_put(object, "mig", json_null());
        return object;
    }
    json_put(object, "mig.profile", json_text(fit.mig_profile));
    json_put(object, "mig.memory_mib", json_integer(fit.mig_mib));
    json_put(object, "mig.flags", json_text(fit.mig_flags.text));
    return object;
}

static json_t *estimate_to_json(const struct estimate *estimate, const struct strv *notes)
{
    const struct sum *sum = &estimate->sum;
    json_t *report = json_object(), *terms = json_array(), *cards = json_array();

    for (const struct term *term = sum->terms; term < sum->terms + sum->n_terms; term++)
        json_array_append_new(terms, json_pack("{ss sI ss}", "name", term->name, "bytes",
                                               (json_int_t)term->bytes, "how", term->how.text));
    for (size_t i = 0; i < estimate->n_cards; i++)
        json_array_append_new(cards, card_to_json(estimate, &estimate->cards[i]));
    json_put(report, "method", json_choice(method_names, estimate->method));
    json_put(report, "model", model_to_json(estimate));
    put_plan(report, &estimate->plan);
    json_put(report, "trained_parameters", json_integer(sum->trained_parameters));
    json_put(report, "terms", terms);
    json_put(report, "tensor_bytes", json_integer(sum->tensor_bytes));
    json_put(report, "sum_bytes", json_integer(sum->bytes));
    json_put(report, "gpus", cards);
    json_put(report, "notes", json_array());
    for (size_t i = 0; i < notes->count; i++)
        json_array_append_new(json_at(report, "notes"), json_text(notes->items[i]));
    json_put(report, "accuracy", json_text(accuracy(estimate)));
    return report;
}

static void print_model(const struct estimate *estimate)
{
    const struct shape *shape = &estimate->shape;
    auto_buf struct buf line = {0};

    buf_printf(&line, "Model: %s%s%s%s parameters", shape->family.text,
               is_typical(estimate) ? "" : ", ", shape->source == COUNT_GENERIC ? "about " : "",
               shape_format_count(shape->parameters).text);
    if (is_detailed(estimate))
        buf_printf(&line, "; %s%s, %" PRId64 " layer%s of width %" PRId64 ", vocabulary %" PRId64,
                   is_typical(estimate) ? "a typical " : "", structure_name(shape), shape->layers,
                   plural(shape->layers), shape->hidden, shape->vocabulary);
    if (is_detailed(estimate) && shape->experts.layers)
        buf_printf(&line, ", %" PRId64 " of %" PRId64 " experts", shape->experts.active,
                   shape->experts.count);
    output_line("%s", line.data);
}

static void print_plan(const struct estimate *estimate)
{
    const struct plan *plan = &estimate->plan;
    auto_buf struct buf line = {0};

    buf_printf(
        &line, "Job:   %s in %s%s", choice_name(mode_names, plan->mode).text,
        is_detailed(estimate) && plan->mode == MODE_TRAINING && plan_is_mixed(plan) ? "mixed " : "",
        choice_name(precision_names, plan->precision).text);
    if (is_detailed(estimate))
        buf_printf(&line, ", batch size %" PRId64 ", sequence length %" PRId64 ", %s attention",
                   plan->batch_size, plan->sequence_length,
                   choice_name(attention_names, plan->attention).text);
    else
        buf_puts(&line, ", by the rule of thumb");
    if (plan->optimizer)
        buf_join(&line, ", ", choice_name(optimizer_names, plan->optimizer).text);
    if (plan->gradient_checkpointing)
        buf_join(&line, ", ", "gradient checkpointing");
    output_line("%s", line.data);
}

static int64_t mib_up(int64_t bytes)
{
    return (bytes + MIB - 1) / MIB;
}

static void add_row(struct table *table, enum colour colour, const char *label, int64_t bytes,
                    const char *how)
{
    table_add(table, colour, "%s", label);
    table_add(table, colour, "%8" PRId64, (int64_t)((bytes + MIB / 2) / MIB));
    table_add(table, PLAIN, "%s", how);
}

static void print_sum(const struct estimate *estimate)
{
    const struct sum *sum = &estimate->sum;
    const struct catalog_model *costliest = estimate->cards;
    struct table table = {0};

    for (size_t i = 1; i < estimate->n_cards; i++)
        if (estimate->cards[i].multiprocessors > costliest->multiprocessors)
            costliest = &estimate->cards[i];

    struct fit fit = fit_find(sum, estimate->method, costliest);

    table_head(&table, "TERM\t     MiB\tFROM");
    for (const struct term *term = sum->terms; term < sum->terms + sum->n_terms; term++)
        add_row(&table, PLAIN, term->label, term->bytes, term->how.text);
    if (fit.context_bytes)
        add_row(&table, PLAIN, "CUDA context", fit.context_bytes,
                word_format("as gpuslice counts it on %s%s", costliest->name,
                            estimate->n_cards > 1 ? ", the most of these cards" : "")
                    .text);
    add_row(&table, BOLD, "Total", mib_up(fit.total_bytes) * MIB,
            word_format("%.2f GiB", (double)fit.total_bytes / GIB).text);
    table_flush(&table);
}

static void print_cards(const struct estimate *estimate)
{
    struct table table = {0};

    table_head(&table, is_detailed(estimate) ? "GPU\tNEEDS MiB\tOF USABLE\tASK FOR\tOR WITH MIG"
                                             : "GPU\tNEEDS MiB\tOF NOMINAL\tASK FOR\tOR WITH MIG");
    for (const struct catalog_model *card = estimate->cards;
         card < estimate->cards + estimate->n_cards; card++) {
        struct fit fit = fit_find(&estimate->sum, estimate->method, card);

        table_add(&table, PLAIN, "%s", card->name);
        table_add(&table, PLAIN, "%" PRId64, mib_up(fit.total_bytes));
        table_add(&table, PLAIN, "%" PRId64,
                  is_detailed(estimate) ? fit_usable_mib(card) : mib_up(fit_nominal_bytes(card)));
        if (*fit.flags.text)
            table_add(&table, fit.n_gpus == 1 ? GREEN : YELLOW, "%s", fit.flags.text);
        else if (fit.n_gpus)
            table_add(&table, RED, "%" PRId64 " cards", fit.n_gpus);
        else
            table_add(&table, RED, "a smaller batch or sequence");
        table_add(&table, PLAIN, "%s", fit.mig_profile ? fit.mig_flags.text : "-");
    }
    table_flush(&table);
}

void estimate_show(const struct estimate *estimate, enum output_format format)
{
    auto_strv struct strv notes = all_notes(estimate);
    auto_json json_t *report = estimate_to_json(estimate, &notes);

    if (output_data(format, report))
        return;
    print_model(estimate);
    print_plan(estimate);
    output_line("%s", "");
    print_sum(estimate);
    output_line("%s", "");
    print_cards(estimate);
    output_line("%s", "");
    for (size_t i = 0; i < notes.count; i++)
        output_line("%s", notes.items[i]);
    output_line("%s", accuracy(estimate));
    output_line("After a first run, `gpuslice advise NAME` has the measured figure.");
}
