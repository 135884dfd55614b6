/* `gpuslice estimate`: its flags and its file. It needs no server. */
#include "cli/estimate.h"

#include "base/file.h"
#include "cli/command.h"
#include "model/document/document.h"
#include "model/gpu_model.h"
#include "sizing/estimate/config.h"

#include <ctype.h>
#include <inttypes.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#define MIN_CARD_BYTES GIB
#define MAX_CARD_BYTES (16384 * GIB)

#define ALIAS(flag, name)                     \
    {                                         \
        0, flag, NULL, "VALUE", .key = (name) \
    }

const struct option estimate_flags[] = {
    {0, "--params", NULL, "COUNT", "110M, 7B; with a config, it replaces the count",
     .key = "params"},
    {0, "--config", NULL, "FILE", "the same as CONFIG", .key = "config"},
    {0, "--gpu", "-g", "MODEL,...", "A10, or a size such as 24Gi (default: all known)",
     .key = "gpu", .adds = true},
    {0, "--mode", NULL, "MODE", "inference (default), lora, qlora or training", .key = "mode"},
    {0, "--precision", NULL, "TYPE", "fp32, bf16, fp16, bf16-true, fp8, int8 or int4",
     .key = "precision"},
    {0, "--quantization", NULL, "TYPE", "fp8, int8 or int4, with --precision for the rest",
     .key = "quantization"},
    {0, "--batch-size", "-b", "N", "sequences at a time on a GPU (default: 1)",
     .key = "batch-size"},
    {0, "--sequence-length", NULL, "TOKENS", "prompt and answer (default: 2048; encoders: 512)",
     .key = "sequence-length"},
    {0, "--kv-precision", NULL, "TYPE", "of the KV cache, if it differs", .key = "kv-precision"},
    {0, "--lora-rank", NULL, "N", "of the adapters (default: 16)", .key = "lora-rank"},
    {0, "--optimizer", NULL, "NAME", "adamw[-fused|-8bit], adafactor, sgd[-momentum]",
     .key = "optimizer"},
    {0, "--gradient-checkpointing", .help = "compute activations again, and keep few",
     .key = "gradient-checkpointing"},
    {0, "--attention", NULL, "KIND", "sdpa, flash or eager (default: the family's)",
     .key = "attention"},
    {0, "--head", NULL, "lm|none", "whether it predicts tokens, or classifies or embeds",
     .key = "head"},
    {0, "--method", NULL, "NAME", "detailed (default) or rule-of-thumb", .key = "method"},
    ALIAS("--parameters", "params"),
    ALIAS("--num-params", "params"),
    ALIAS("--model", "config"),
    ALIAS("--task", "mode"),
    ALIAS("--dtype", "precision"),
    ALIAS("--torch-dtype", "precision"),

    ALIAS("--batch", "batch-size"),
    ALIAS("--micro-batch-size", "batch-size"),
    ALIAS("--max-num-seqs", "batch-size"),
    ALIAS("--seq", "sequence-length"),
    ALIAS("--seq-len", "sequence-length"),
    ALIAS("--seq-length", "sequence-length"),
    ALIAS("--context", "sequence-length"),
    ALIAS("--context-length", "sequence-length"),
    ALIAS("--max-length", "sequence-length"),
    ALIAS("--max-model-len", "sequence-length"),
    ALIAS("--kv-dtype", "kv-precision"),
    ALIAS("--kv-cache-dtype", "kv-precision"),
    ALIAS("--rank", "lora-rank"),
    ALIAS("--lora-r", "lora-rank"),
    ALIAS("--optim", "optimizer"),
    ALIAS("--attn-implementation", "attention"),
    {0, "--checkpointing", .key = "gradient-checkpointing"},
    {0, "--activation-checkpointing", .key = "gradient-checkpointing"},
    {0},
};

static void estimate_clear(struct estimate *estimate)
{
    strv_clear(&estimate->card_names);
    strv_clear(&estimate->notes);
}

/* Keeps the first error, so that the flags can be read one after another. */
struct flags {
    const json_t *fields;
    struct error *err;
    bool failed;
};

/* NULL if it was not given. */
static char *flag_text(const struct flags *flags, const char *key)
{
    return flags->failed ? NULL : json_to_bytes(json_at(flags->fields, key));
}

static int blame(struct flags *flags, const char *key, const char *text)
{
    flags->failed = true;
    (void)error_prefix(flags->err, "--%s %.100s: ", key, *text ? text : "\"\"");
    return 0;
}

static int flag_choice(struct flags *flags, const char *key, choices names)
{
    auto_free char *text = flag_text(flags, key);
    bool is_stated = text && !text_equal(text, "auto");
    int value = is_stated ? choice_parse(names, text, flags->err) : 0;

    return value < 0 ? blame(flags, key, text) : value;
}

/* As in the names of models, "32k" is 32768. */
static int64_t flag_count(struct flags *flags, const char *key, int64_t most)
{
    auto_free char *text = flag_text(flags, key);
    auto_buf struct buf digits = {0};
    int64_t count, unit = 1;

    if (!text)
        return 0;
    for (const char *c = text; *c; c++) {
        if (!c[1] && strchr("kKM", *c))
            unit = *c == 'M' ? 1024 * 1024 : 1024;
        else if (*c != '_' && !(*c == ',' && strspn(c + 1, "0123456789") == 3))
            buf_add(&digits, c, 1);
    }
    if (text_to_count(buf_text(&digits), &count) && count > 0 && count <= most / unit)
        return count * unit;
    (void)error_invalid(flags->err, "expected a whole number from 1 to %" PRId64 ".", most);
    return blame(flags, key, text);
}

static int64_t flag_parameters(struct flags *flags)
{
    auto_free char *text = flag_text(flags, "params");
    int64_t count = 0;

    return text && shape_parse_parameters(text, &count, flags->err) < 0
               ? blame(flags, "params", text)
               : count;
}

static void read_plan(struct flags *flags, struct plan *plan)
{
    plan->mode = flag_choice(flags, "mode", mode_names);
    plan->precision = flag_choice(flags, "precision", precision_names);
    plan->kv_precision = flag_choice(flags, "kv-precision", precision_names);
    plan->optimizer = flag_choice(flags, "optimizer", optimizer_names);
    plan->attention = flag_choice(flags, "attention", attention_names);
    plan->head = flag_choice(flags, "head", head_names);
    plan->batch_size = flag_count(flags, "batch-size", PLAN_MAX_BATCH_SIZE);
    plan->sequence_length = flag_count(flags, "sequence-length", PLAN_MAX_SEQUENCE_LENGTH);
    plan->lora_rank = flag_count(flags, "lora-rank", PLAN_MAX_LORA_RANK);
    plan->gradient_checkpointing = json_flag_at(flags->fields, "gradient-checkpointing");
}

static int add_card(struct estimate *estimate, struct catalog_model card, struct error *err)
{
    for (size_t i = 0; i < estimate->n_cards; i++)
        if (text_equal(estimate->cards[i].name, card.name))
            return 0;
    if (estimate->n_cards == ESTIMATE_MAX_CARDS)
        return error_invalid(err, "too many cards. The most is %d.", ESTIMATE_MAX_CARDS);
    estimate->cards[estimate->n_cards++] = card;
    return 0;
}

/* A card's "24GB" are GiB. */
static int add_card_of_size(struct estimate *estimate, const char *name, struct error *err)
{
    char *unit;
    double number = strtod(name, &unit);
    int64_t bytes = 0;

    unit += strspn(unit, " ");
    if (toupper((unsigned char)*unit) == 'G')
        (void)quantity_parse_bytes(word_format("%gGi%s", number, unit + 1 + (unit[1] == 'i')).text,
                                   &bytes, err);
    else
        (void)quantity_parse_bytes(name, &bytes, err);
    if (bytes < MIN_CARD_BYTES || bytes > MAX_CARD_BYTES)
        return error_invalid(err,
                             "expected a model such as A10, or a card's size from 1Gi to 16Ti.");
    return add_card(estimate, fit_card_of_size(name, bytes), err);
}

static int add_cards_named(struct estimate *estimate, const char *name, struct error *err)
{
    if (isdigit((unsigned char)*name))
        return add_card_of_size(estimate, name, err);
    if (strchr(name, ':'))
        return error_invalid(err, "how much of it is what gets worked out. Try --gpu %.*s.",
                             (int)min_i64((int64_t)strcspn(name, ":"), 100), name);

    /* "A100-PCIE-40GB" is not the variant in the catalog, but has its size. */
    auto_strv struct strv words = strv_split(name, " -_");
    auto_buf struct buf model = {0};
    bool found = false;

    for (size_t i = 0; i < words.count; i++)
        if (strncasecmp(words.items[i], "SXM", 3) != 0 && strcasecmp(words.items[i], "PCIe") != 0)
            buf_join(&model, " ", words.items[i]);
    for (const struct catalog_model *card = catalog_models;
         card < catalog_models + CATALOG_N_MODELS; card++) {
        if (!gpu_model_matches(buf_text(&model), card->nvml_name, card->total_mib))
            continue;
        found = true;
        if (add_card(estimate, *card, err) < 0)
            return error_result(err);
    }

    auto_free char *known = gpu_model_list();

    return found ? 0
                 : error_invalid(err,
                                 "unknown model. Give its memory, as in --gpu 24Gi, or one of: %s.",
                                 known);
}

static int read_cards(struct estimate *estimate, const json_t *fields, struct error *err)
{
    estimate->card_names = strv_split(json_text_at(fields, "gpu"), ",|");
    for (size_t i = 0; i < estimate->card_names.count; i++) {
        const char *name = estimate->card_names.items[i];

        name += strspn(name, " ");
        if (add_cards_named(estimate, name, err) < 0)
            return error_prefix(err, "--gpu %.100s: ", name);
    }
    for (size_t i = 0; !estimate->card_names.count && i < CATALOG_N_MODELS; i++)
        estimate->cards[estimate->n_cards++] = catalog_models[i];
    return 0;
}

static int refuse_path(const char *typed, const char *path, int code, struct error *err)
{
    int64_t count;

    if (code == ENOENT && shape_parse_parameters(typed, &count, err) == 0)
        return error_invalid(err, "there is no file %s. Did you mean --params %s?", typed, typed);
    if (code == EFBIG)
        return error_invalid(
            err, "%.800s is over %d MiB, so it is no config.json. Give that file, or its folder.",
            path, DOCUMENT_MAX_FILE_MIB);
    return error_refuse(err, code, "cannot read %.800s: %s.%s", path, strerror(code),
                        code == ENOENT
                            ? " Nothing is downloaded: give a model's config.json or its "
                              "folder, or its size, as in --params 7B."
                            : "");
}

static int read_config(struct estimate *estimate, const char *typed, struct checkpoint *checkpoint,
                       struct error *err)
{
    bool is_stdin = text_equal(typed, "-");
    struct stat status;
    bool is_folder = !is_stdin && stat(typed, &status) == 0 && S_ISDIR(status.st_mode);
    auto_free char *path =
        is_folder ? xasprintf("%s%sconfig.json", typed, text_ends_with(typed, "/") ? "" : "/")
                  : xstrdup(is_stdin ? "stdin" : typed);
    auto_close int fd = is_stdin ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    auto_buf struct buf bytes = {0};
    int result = fd < 0 ? -errno : file_read_fd(fd, DOCUMENT_MAX_FILE_MIB * MIB, &bytes);

    if (result < 0)
        return refuse_path(is_folder ? path : typed, path, -result, err);
    return config_read(path, &bytes, &estimate->shape, checkpoint, &estimate->notes, err);
}

static int read_model(struct estimate *estimate, const struct invocation *call, int64_t parameters,
                      struct checkpoint *checkpoint, struct error *err)
{
    auto_free char *by_flag = json_to_bytes(json_at(call->fields, "config"));
    const char *path = call->words.count ? call->words.items[0] : by_flag;

    if (call->words.count && by_flag)
        return error_invalid(err, "give one config, not both %.400s and %.400s.", path, by_flag);
    if (!path && !parameters)
        return error_invalid(err, "which model? Give its config.json, or its size, as in: "
                                  "gpuslice estimate --params 7B");
    if (!path) {
        estimate->shape = shape_typical(parameters);
        return 0;
    }
    if (read_config(estimate, path, checkpoint, err) < 0)
        return error_result(err);
    if (parameters)
        shape_set_parameters(&estimate->shape, parameters);
    return 0;
}

static int apply_quantization(struct estimate *estimate, enum precision quantization,
                              struct checkpoint *checkpoint, struct error *err)
{
    struct plan *plan = &estimate->plan;
    bool is_plain = plan->precision && !precision_is_quantized(plan->precision);

    if (quantization && !precision_is_quantized(quantization))
        return error_invalid(err, "--quantization takes fp8, int8 or int4. Try --precision %s.",
                             choice_name(precision_names, quantization).text);
    if (quantization && plan->precision && !is_plain && plan->precision != quantization)
        return error_invalid(err, "--precision and --quantization disagree. Leave out one.");
    if (quantization) {
        checkpoint->dtype = is_plain ? plan->precision : checkpoint->dtype;
        plan->precision = quantization;
    } else if (checkpoint->quantization && is_plain && plan->mode != MODE_QLORA &&
               plan->mode != MODE_TRAINING) {
        strv_take(
            &estimate->notes,
            xasprintf(
                "The weights are counted unpacked. To keep them as stored, add --quantization %s.",
                choice_name(precision_names, checkpoint->quantization).text));
    }
    return 0;
}

static int apply_rule_of_thumb(struct estimate *estimate, json_t *fields, struct error *err)
{
    auto_strv struct strv taken = strv_split("params config gpu method precision mode", " ");
    struct plan *plan = &estimate->plan;
    const char *key;
    const json_t *value;

    json_object_foreach(fields, key, value) {
        if (!strv_contains(&taken, key))
            return error_invalid(
                err, "the rule of thumb takes no account of --%s. Leave out that, or --method.",
                key);
    }
    if (plan->mode && plan->mode != MODE_TRAINING)
        return error_invalid(
            err, "the rule of thumb is for full training. Leave out --mode, or --method.");
    plan->mode = MODE_TRAINING;
    plan->precision = plan->precision ?: PRECISION_FP32;
    estimate->sum = sum_by_rule_of_thumb(estimate->shape.parameters, plan->precision);
    return 0;
}

int command_estimate(struct invocation *call, struct error *err)
{
    __attribute__((cleanup(estimate_clear))) struct estimate estimate = {0};
    struct flags flags = {call->fields, err};
    struct checkpoint checkpoint = {0};
    int64_t parameters = flag_parameters(&flags);
    enum precision quantization = flag_choice(&flags, "quantization", precision_names);

    estimate.method = flag_choice(&flags, "method", method_names) ?: METHOD_DETAILED;
    read_plan(&flags, &estimate.plan);
    if (flags.failed || read_cards(&estimate, call->fields, err) < 0 ||
        read_model(&estimate, call, parameters, &checkpoint, err) < 0)
        return error_result(err);
    if (estimate.method == METHOD_RULE_OF_THUMB) {
        if (apply_rule_of_thumb(&estimate, call->fields, err) < 0)
            return error_result(err);
    } else if (apply_quantization(&estimate, quantization, &checkpoint, err) < 0 ||
               plan_complete(&estimate.plan, &estimate.shape, &checkpoint, err) < 0 ||
               sum_in_detail(&estimate.shape, &estimate.plan, &estimate.sum, err) < 0) {
        return error_result(err);
    }
    estimate_show(&estimate, call->format);
    return EXIT_DONE;
}
