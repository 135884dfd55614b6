#include "sched/fit.h"

#include "model/gpu_model.h"
#include "model/label.h"
#include "sched/mig.h"

static enum gpu_verdict fit_instance(const struct mig_card *card, const char *profile)
{
    struct mig_choice choice;

    if (card && mig_choose(card, profile, false, &choice))
        return GPU_FITS;
    return card && mig_choose(card, profile, true, &choice) ? GPU_BUSY : GPU_TOO_SMALL;
}

/* A card that no driver named, as in a trace, answers to its model alone. */
static bool is_model(const struct gpu *gpu, const char *model, size_t length)
{
    if (strncmp(model, gpu->model, length) == 0 && !gpu->model[length])
        return true;
    return gpu->name[0] && gpu_model_matches(word_format("%.*s", (int)length, model).text,
                                             gpu->name, gpu->total_mib);
}

static bool is_any_model(const struct gpu *gpu, const char *models)
{
    for (size_t length; models; models += length + 1) {
        length = strcspn(models, "|");
        if (is_model(gpu, models, length))
            return true;
        if (!models[length])
            return false;
    }
    return true;
}

static inline enum gpu_verdict fit_any_model(const struct gpu *gpu,
                                             const struct gpu_request *request)
{
    bool whole = gpu_request_is_whole(request);

    if (gpu->problem[0] || gpu->excluded || gpu->mig != (request->mig_profile != NULL))
        return GPU_UNUSABLE;
    if (request->mig_profile)
        return fit_instance(gpu->partitions, request->mig_profile);
    if (gpu->exclusive && !whole)
        return GPU_UNUSABLE;

    int64_t needed_mib =
        whole ? gpu->usable_mib : gpu_request_mib(request, gpu->usable_mib).request;

    if (needed_mib > gpu->usable_mib || needed_mib == 0)
        return GPU_TOO_SMALL;
    if (whole)
        return fit_is_idle(gpu) ? GPU_FITS : GPU_BUSY;
    return needed_mib <= fit_free_mib(gpu) ? GPU_FITS : GPU_BUSY;
}

enum gpu_verdict fit_gpu(const struct gpu *gpu, const struct gpu_request *request)
{
    return is_any_model(gpu, request->model) ? fit_any_model(gpu, request) : GPU_OTHER_MODEL;
}

bool fit_same_model(const struct gpu *a, const struct gpu *b)
{
    return a->total_mib == b->total_mib && text_equal(a->model, b->model) &&
           text_equal(a->name, b->name);
}

static void book_instance(const struct mig_card *card, const char *name, struct booking *booking)
{
    const struct mig_profile *profile = mig_card_profile(card, name);
    struct mig_choice choice = {0};

    mig_choose(card, name, false, &choice);
    memcpy(booking->mig_profile, profile->name, sizeof(booking->mig_profile));
    if (choice.existing)
        memcpy(booking->mig_uuid, choice.existing->instance.uuid, sizeof(booking->mig_uuid));
    else
        booking->mig_start = choice.start;
    /* The hardware does the capping. */
    booking->whole = true;
    booking->request_mib = booking->limit_mib = profile->memory_mib;
}

struct booking fit_booking(const struct gpu *gpu, const struct gpu_request *request)
{
    struct bounds mib = gpu_request_mib(request, gpu->usable_mib);
    struct booking booking = {.index = gpu->index,
                              .whole = gpu_request_is_whole(request),
                              .request_mib = mib.request,
                              .limit_mib = mib.limit,
                              .usable_mib = gpu->usable_mib,
                              .peak_mib = UNSET,
                              .mig_start = UNSET};

    memcpy(booking.uuid, gpu->uuid, sizeof(booking.uuid));
    memcpy(booking.model, gpu->model, sizeof(booking.model));
    if (request->mig_profile)
        book_instance(gpu->partitions, request->mig_profile, &booking);
    return booking;
}

/* Matching a model is slow, so it comes last, and once for a row of like cards. */
static int64_t count_up_to(const struct node *node, const struct gpu_request *request,
                           enum gpu_verdict verdict, int64_t enough)
{
    const struct gpu *matched = NULL;
    bool matches = true;
    int64_t count = 0;

    for (size_t i = 0; i < node->n_gpus && count < enough; i++) {
        const struct gpu *gpu = &node->gpus[i];

        if (fit_any_model(gpu, request) < verdict)
            continue;
        if (request->model && !(matched && fit_same_model(matched, gpu))) {
            matches = is_any_model(gpu, request->model);
            matched = gpu;
        }
        count += matches || verdict == GPU_OTHER_MODEL;
    }
    return count;
}

int64_t fit_count(const struct node *node, const struct gpu_request *request,
                  enum gpu_verdict verdict)
{
    return count_up_to(node, request, verdict, request->count ? INT64_MAX : 0);
}

static bool has_gpus(const struct node *node, const struct gpu_request *request,
                     enum gpu_verdict verdict)
{
    return request->count <= min_i64(MAX_GPUS_PER_MEMBER, (int64_t)node->n_gpus) &&
           request->count <= count_up_to(node, request, verdict, request->count);
}

const char *fit_lacking_stock(const struct node *node, const struct resources *resources,
                              bool when_empty)
{
    for (size_t i = 0; i < resources->extended.count; i++) {
        struct extended wanted = extended_parse(resources->extended.items[i]);
        const struct stock *stock = node_stock(node, wanted.name);

        if (!stock || wanted.count > stock->has.count - (when_empty ? 0 : stock->booked))
            return resources->extended.items[i];
    }
    return NULL;
}

bool fit_node_ever(const struct node *node, const struct resources *resources)
{
    return resources->cpu_millis.request <= node->cpu_millis &&
           resources->memory_bytes.request <= node->memory_bytes &&
           resources->disk_bytes <= node->disk_bytes && has_gpus(node, &resources->gpu, GPU_BUSY) &&
           !fit_lacking_stock(node, resources, true);
}

bool fit_node_now(const struct node *node, const struct resources *resources)
{
    return resources->cpu_millis.request <= fit_free_cpu(node) &&
           resources->memory_bytes.request <= fit_free_memory(node) &&
           resources->disk_bytes <= fit_free_disk(node) &&
           has_gpus(node, &resources->gpu, GPU_FITS) && !fit_is_crowded(node) &&
           !fit_lacking_stock(node, resources, false);
}

const char *fit_untolerated(const struct node *node, const struct resources *resources,
                            enum taint_effect least)
{
    for (size_t i = 0; i < node->taints.count; i++) {
        const char *rest = text_after(node->taints.items[i], GPU_TAINT);
        bool is_for_gpu_jobs = node->has_pods && rest && (*rest == '=' || *rest == ':');

        if (!(is_for_gpu_jobs && resources->gpu.count > 0) &&
            taint_untolerated(&(struct strv){&node->taints.items[i], 1}, &resources->tolerations,
                              least))
            return node->taints.items[i];
    }
    return NULL;
}

bool fit_node_allows(const struct node *node, const struct resources *resources)
{
    struct error ignored;

    for (size_t i = 0; i < resources->node_selectors.count; i++)
        if (selector_match(resources->node_selectors.items[i], node->labels, &ignored) <= 0)
            return false;
    return !fit_untolerated(node, resources, TAINT_NO_SCHEDULE);
}
