#include "sizing/estimate/fit.h"

#include "model/resources.h"

#include <inttypes.h>

/* What libgpuslice.so charges for a context, in blocks of 2 MiB. */
#define CONTEXT_BASE_MIB 96
#define CONTEXT_MULTIPROCESSOR_MIB 3

#define GPUS_PER_NODE 8

/* For a card that is not in the catalog. */
#define OTHER_MULTIPROCESSORS 128
#define OTHER_RESERVED_MIB 512

/* For each size of memory, the profile that takes least of the card. */
/* clang-format off */
static const struct {
    const char *model;
    struct { const char *name; int64_t mib; } profiles[5];
} partitions[] = {
    {"A30",      {{"1g.6gb",   5952}, {"2g.12gb", 11968}, {"4g.24gb", 24000}}},
    {"A100 40G", {{"1g.5gb",   4864}, {"1g.10gb",  9856}, {"3g.20gb", 19968}, {"7g.40gb",   40192}}},
    {"A100 80G", {{"1g.10gb",  9728}, {"1g.20gb", 19968}, {"3g.40gb", 40192}, {"7g.80gb",   80640}}},
    {"H100",     {{"1g.10gb",  9984}, {"1g.20gb", 20096}, {"3g.40gb", 40448}, {"7g.80gb",   81152}}},
    {"H200",     {{"1g.18gb", 16384}, {"1g.35gb", 33280}, {"3g.71gb", 71424}, {"7g.141gb", 143360}}},
    {"B200",     {{"1g.23gb", 20992}, {"1g.45gb", 45312}, {"3g.90gb", 91648}, {"7g.180gb", 182784}}},
};
/* clang-format on */

static int64_t divide_up(wide amount, int64_t by)
{
    return (int64_t)((amount + by - 1) / by);
}

struct catalog_model fit_card_of_size(const char *name, int64_t bytes)
{
    return (struct catalog_model){.name = name,
                                  .total_mib = bytes / MIB,
                                  .reserved_mib = OTHER_RESERVED_MIB,
                                  .multiprocessors = OTHER_MULTIPROCESSORS};
}

int64_t fit_nominal_bytes(const struct catalog_model *card)
{
    /* The cards of a minor revision have GDDR, of which error correction takes a sixteenth. */
    int64_t mib = card->compute_minor ? card->total_mib * 16 / 15 : card->total_mib;

    return card->family ? divide_up(mib, 1024) * GIB : mib * MIB;
}

static void find_profile(struct fit *fit, const struct catalog_model *card)
{
    for (size_t i = 0; i < ARRAY_LEN(partitions); i++) {
        if (!text_equal(partitions[i].model, card->name))
            continue;
        for (size_t j = 0; partitions[i].profiles[j].name && !fit->mig_profile; j++) {
            if (partitions[i].profiles[j].mib * MIB >= fit->total_bytes) {
                fit->mig_profile = partitions[i].profiles[j].name;
                fit->mig_mib = partitions[i].profiles[j].mib;
            }
        }
    }
}

static void write_flags(struct fit *fit, const struct catalog_model *card)
{
    int64_t nodes = divide_up(fit->n_gpus, GPUS_PER_NODE);
    struct gpu_request request = {.count = 1, .model = card->family ? (char *)card->name : NULL};

    if (fit->mig_profile) {
        request.mig_profile = (char *)fit->mig_profile;
        fit->mig_flags = gpu_request_flags(&request);
        request.mig_profile = NULL;
    }
    if (!nodes || nodes > MAX_NODES_PER_WORKLOAD)
        return;
    request.count = divide_up(fit->n_gpus, nodes);
    request.portion.request = fit->portion;
    /* The card's usable memory is a guess, so a size is safer than a portion of it. */
    if (!card->family && fit->portion < PORTION_WHOLE) {
        request.portion.request = UNSET;
        request.memory_bytes.request = fit->request_mib * MIB;
    }
    fit->flags = gpu_request_flags(&request);
    if (nodes > 1)
        fit->flags = word_format("%s --nodes %" PRId64, fit->flags.text, nodes);
}

static void place_in_detail(struct fit *fit, const struct sum *sum,
                            const struct catalog_model *card)
{
    int64_t usable_mib = fit_usable_mib(card);
    int64_t context_mib = CONTEXT_BASE_MIB + CONTEXT_MULTIPROCESSOR_MIB * card->multiprocessors;

    fit->context_bytes = (context_mib + context_mib % 2) * MIB;
    fit->total_bytes += fit->context_bytes;

    /* Every card has its own context and activations. */
    int64_t room = usable_mib * MIB - (fit->total_bytes - sum->divisible_bytes);

    fit->n_gpus = room > 0 ? divide_up(sum->divisible_bytes, room) : 0;
    if (fit->n_gpus == 1)
        fit->portion =
            divide_up((wide)divide_up(fit->total_bytes, MIB) * PORTION_WHOLE, usable_mib);
}

static void place_by_rule(struct fit *fit, const struct sum *sum, const struct catalog_model *card)
{
    int64_t nominal = fit_nominal_bytes(card);

    /* The rule stops at one whole card, and gives up its margin to stay there. */
    fit->n_gpus = sum->tensor_bytes <= nominal ? 1 : divide_up(sum->bytes, nominal);
    fit->portion = min_i64(divide_up((wide)sum->bytes * PORTION_WHOLE, nominal), PORTION_WHOLE);
}

struct fit fit_find(const struct sum *sum, enum method method, const struct catalog_model *card)
{
    struct fit fit = {.total_bytes = sum->bytes, .portion = PORTION_WHOLE};

    if (method == METHOD_RULE_OF_THUMB)
        place_by_rule(&fit, sum, card);
    else
        place_in_detail(&fit, sum, card);
    fit.request_mib = gpu_request_mib(&(struct gpu_request){.portion = {fit.portion, UNSET}},
                                      fit_usable_mib(card))
                          .request;
    find_profile(&fit, card);
    write_flags(&fit, card);
    return fit;
}
