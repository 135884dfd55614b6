#include "sizing/advice/request.h"

#include "model/gpu_model.h"

/* Nothing else would fit beside more than this, and a whole card has no cap to run into. */
#define NEARLY_WHOLE 950

/* Sets the request to hold these MiB, and returns how many it holds, or UNSET. */
typedef int64_t setter(struct spec *spec, int64_t mib, const struct cluster *cluster);

struct choice {
    int64_t least_mib, most_mib; /* of the cards, or profiles */
    const struct mig_profile *profile;
};

static bool could_take(const struct gpu *gpu, const struct gpu_request *request)
{
    return !gpu->excluded && gpu->mig == (request->mig_profile != NULL) &&
           (!request->model || text_equal(request->model, gpu->model) ||
            gpu_model_matches(request->model, gpu->name, gpu->total_mib));
}

static bool is_on_offer(const struct mig_card *card, const struct mig_profile *profile)
{
    /* Those with a suffix take the card's media engines too. */
    if (card->may_configure && !strpbrk(profile->name, "+-"))
        return true;
    for (size_t i = 0; i < card->n_present; i++)
        if (!card->present[i].ours && text_equal(card->present[i].instance.profile, profile->name))
            return true;
    return false;
}

static void offer_profiles(struct choice *choice, const struct mig_card *card, int64_t mib)
{
    for (size_t i = 0; card && i < card->n_profiles; i++) {
        const struct mig_profile *profile = &card->profiles[i], *best = choice->profile;

        if (!is_on_offer(card, profile))
            continue;
        choice->most_mib = max_i64(choice->most_mib, profile->memory_mib);
        if (profile->memory_mib >= mib &&
            (!best || profile->memory_slices * 8 + profile->compute_slices <
                          best->memory_slices * 8 + best->compute_slices))
            choice->profile = profile;
    }
}

static struct choice survey(const struct gpu_request *request, const struct cluster *cluster,
                            int64_t mib)
{
    struct choice choice = {.least_mib = INT64_MAX};

    for (const struct node *node = cluster->nodes; node < cluster->nodes + cluster->n_nodes;
         node++) {
        for (const struct gpu *gpu = node->gpus; gpu < node->gpus + node->n_gpus; gpu++) {
            if (!could_take(gpu, request) || gpu->usable_mib <= 0)
                continue;
            if (gpu->mig) {
                offer_profiles(&choice, gpu->partitions, mib);
            } else {
                choice.least_mib = min_i64(choice.least_mib, gpu->usable_mib);
                choice.most_mib = max_i64(choice.most_mib, gpu->usable_mib);
            }
        }
    }
    return choice;
}

static int64_t round_up(int64_t number, int64_t step)
{
    return (number + step - 1) / step * step;
}

/* To a number that reads well, by 3% at most. */
static int64_t round_mib(int64_t mib)
{
    int64_t step = 16;

    while (step * 64 <= mib)
        step *= 2;
    return round_up(max_i64(1, mib), step);
}

/* A limit above the request is a loan, which its owner may still want. */
static struct bounds with_limit(int64_t request, struct bounds before)
{
    return (struct bounds){request,
                           before.limit > max_i64(before.request, request) ? before.limit : UNSET};
}

static int64_t set_gpu(struct spec *spec, int64_t mib, const struct cluster *cluster)
{
    static const struct bounds none = {UNSET, UNSET};
    struct gpu_request *request = &spec->resources.gpu;
    struct choice choice = survey(request, cluster, mib);
    int64_t ceiling_mib = spec->most_gpu_bytes == UNSET ? INT64_MAX : spec->most_gpu_bytes / MIB;

    if (!choice.most_mib || mib > min_i64(choice.most_mib, ceiling_mib))
        return UNSET;
    if (choice.profile) {
        replace_string(&request->mig_profile, xstrdup(choice.profile->name));
        return choice.profile->memory_mib <= ceiling_mib ? (int64_t)choice.profile->memory_mib
                                                         : UNSET;
    }

    int64_t portion = (mib * PORTION_WHOLE + choice.most_mib - 1) / choice.most_mib;

    portion = portion > NEARLY_WHOLE ? PORTION_WHOLE : round_up(portion, portion > 100 ? 10 : 1);
    if (choice.least_mib == choice.most_mib && request->memory_bytes.request == UNSET &&
        portion * choice.most_mib / PORTION_WHOLE <= ceiling_mib) {
        request->portion = with_limit(portion, request->portion);
        return portion * choice.most_mib / PORTION_WHOLE;
    }
    mib = min_i64(round_mib(mib), min_i64(choice.most_mib, ceiling_mib));
    request->memory_bytes = with_limit(mib * MIB, request->memory_bytes);
    request->portion = none;
    return mib;
}

/* A limit books nothing, so it is never lowered. */
static int64_t set_memory(struct spec *spec, int64_t mib, const struct cluster *cluster)
{
    struct bounds *bounds = &spec->resources.memory_bytes;
    int64_t ceiling_mib =
        spec->most_memory_bytes == UNSET ? INT64_MAX : spec->most_memory_bytes / MIB;

    (void)cluster;
    if (mib > ceiling_mib)
        return UNSET;
    bounds->request = min_i64(round_mib(mib), ceiling_mib) * MIB;
    if (bounds->limit != UNSET)
        bounds->limit = max_i64(bounds->limit, bounds->request);
    return bounds->request / MIB;
}

static bool allows(const struct spec *spec, setter *set, int64_t mib, const struct site *site)
{
    auto_spec struct spec trial = spec_copy(spec);

    /* What is settled after this must not stand in its way. */
    trial.resources.cpu_millis.request = 1;
    trial.resources.memory_bytes.request = MIB;
    return set(&trial, mib, site->cluster) != UNSET && site->admits(site->context, &trial);
}

static int64_t request_bytes(struct spec *spec, setter *set, int64_t bytes, const struct site *site)
{
    int64_t low = 0, high = max_i64(1, round_up(bytes, MIB) / MIB);

    if (allows(spec, set, high, site))
        low = high;
    while (low + 1 < high) {
        int64_t middle = low + (high - low) / 2;

        *(allows(spec, set, middle, site) ? &low : &high) = middle;
    }
    return low ? set(spec, low, site->cluster) * MIB : UNSET;
}

int64_t request_gpu_bytes(struct spec *spec, int64_t bytes, const struct site *site)
{
    return request_bytes(spec, set_gpu, bytes, site);
}

int64_t request_memory_bytes(struct spec *spec, int64_t bytes, const struct site *site)
{
    return request_bytes(spec, set_memory, bytes, site);
}

void request_copy_gpu(struct spec *spec, const struct gpu_request *from)
{
    struct gpu_request copy = *from, *gpu = &spec->resources.gpu;

    copy.model = xstrdup(from->model);
    copy.mig_profile = xstrdup(from->mig_profile);
    free(gpu->model);
    free(gpu->mig_profile);
    *gpu = copy;
}

void request_no_gpu(struct spec *spec)
{
    request_copy_gpu(spec, &(struct gpu_request){.portion = {UNSET, UNSET},
                                                 .memory_bytes = {UNSET, UNSET},
                                                 .view = GPU_VIEW_SLICE});
}

static void add_flag(struct buf *flags, const char *flag, struct word (*format)(int64_t),
                     int64_t value)
{
    if (value != UNSET)
        buf_join(flags, " ", word_format("%s %s", flag, format(value).text).text);
}

char *request_flags(const struct resources *resources)
{
    const struct gpu_request *gpu = &resources->gpu;
    struct buf flags = {0};

    if (gpu->count)
        buf_puts(&flags, gpu_request_flags(gpu).text);
    if (gpu->portion.limit > gpu->portion.request)
        add_flag(&flags, "--gpu-portion-limit", quantity_format_thousandths, gpu->portion.limit);
    if (gpu->memory_bytes.limit > gpu->memory_bytes.request)
        add_flag(&flags, "--gpu-memory-limit", quantity_format_bytes, gpu->memory_bytes.limit);
    if (gpu->count && gpu->view == GPU_VIEW_CARD)
        buf_puts(&flags, " --gpu-view card");
    add_flag(&flags, "--cpu", quantity_format_cpu, resources->cpu_millis.request);
    add_flag(&flags, "--cpu-limit", quantity_format_cpu, resources->cpu_millis.limit);
    add_flag(&flags, "--memory", quantity_format_bytes, resources->memory_bytes.request);
    add_flag(&flags, "--memory-limit", quantity_format_bytes, resources->memory_bytes.limit);
    return buf_take(&flags);
}

json_t *request_to_json(const struct spec *spec)
{
    auto_json json_t *document = json_object();

    spec_show(spec, document);
    return json_incref(json_at(document, "resources"));
}
