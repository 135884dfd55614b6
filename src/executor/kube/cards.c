#include "executor/kube/cards.h"

#include "abi/sim.h"
#include "base/hash.h"
#include "executor/kube/client/values.h"
#include "executor/kube/options.h"
#include "model/gpu_model.h"

#include <inttypes.h>
#include <stdio.h>

#define MAX_CARDS 256
#define COMPUTE_SLICES 7
#define MIG_INFIX "-MIG-"

/* What the driver keeps of a card that is not in the catalog, as a part of its size. */
#define RESERVED_DIVISOR 40

static const char *label(const json_t *digest, const char *key)
{
    return kube_text_of(json_at(digest, "labels"), key);
}

static int64_t label_number(const json_t *digest, const char *key)
{
    int64_t number = 0;

    return text_to_count(label(digest, key), &number) && number < INT32_MAX ? number : 0;
}

static int64_t offered(const json_t *digest, const char *resource)
{
    return min_i64(MAX_CARDS,
                   json_integer_value(json_object_get(json_at(digest, "offers"), resource)));
}

static const char *product_of(const json_t *digest)
{
    static const char *const keys[] = {PRODUCT_LABEL, "cloud.google.com/gke-accelerator",
                                       "k8s.amazonaws.com/accelerator"};

    for (size_t i = 0; i < ARRAY_LEN(keys); i++)
        if (*label(digest, keys[i]))
            return label(digest, keys[i]);
    return "";
}

/* Under the strategy "single", the profile that every GPU of the node is an instance of. */
static const char *single_profile(const json_t *digest)
{
    const char *infix = strstr(label(digest, PRODUCT_LABEL), MIG_INFIX);

    return infix ? infix + strlen(MIG_INFIX) : NULL;
}

/* By its size where the name has one, and otherwise the smallest of its family. */
static const struct catalog_model *model_by_name(const char *name)
{
    const struct catalog_model *found = NULL;

    for (const struct catalog_model *model = catalog_models;
         model < catalog_models + CATALOG_N_MODELS; model++) {
        const char *size = strchr(model->name, ' ');

        if (gpu_model_matches(model->family, name, model->total_mib) &&
            (!found || (size && strcasestr(name, size + 1))))
            found = model;
    }
    return found;
}

static struct gpu describe_card(const json_t *digest)
{
    const char *product = product_of(digest), *profile = single_profile(digest);
    int length = (int)(profile ? (size_t)(profile - product) - strlen(MIG_INFIX) : strlen(product));
    struct gpu card = {.minor = -1,
                       .total_mib = profile ? 0 : label_number(digest, MEMORY_LABEL),
                       .utilization = UNSET};

    snprintf(card.name, sizeof(card.name), "%.*s", *product ? length : INT32_MAX,
             *product ? product : "unknown");
    for (char *c = card.name; (c = strchr(c, '-'));)
        *c = ' ';

    const struct catalog_model *model = model_by_name(card.name);

    if (!card.total_mib)
        card.total_mib = model ? model->total_mib
                               : max_i64(1, label_number(digest, MEMORY_LABEL) * COMPUTE_SLICES);
    card.reserved_mib = model ? model->reserved_mib : card.total_mib / RESERVED_DIVISOR;
    gpu_derive(&card);
    return card;
}

const char *cards_obstacle(const json_t *digest)
{
    if (label_number(digest, "nvidia.com/gpu.replicas") > 1)
        return "the device plugin shares them itself, by time-slicing or MPS";
    if (!label_number(digest, MEMORY_LABEL) && !model_by_name(product_of(digest)))
        return "no label says what they are";
    return NULL;
}

static struct gpu *add_card(struct node *node, const struct gpu *like)
{
    struct gpu *card =
        &(node->gpus = xreallocarray(node->gpus, node->n_gpus + 1, sizeof(*card)))[node->n_gpus];

    *card = *like;
    card->index = (int)node->n_gpus++;
    snprintf(card->uuid, sizeof(card->uuid), "slot-%016" PRIx64 "-%d", hash_text(0, node->name),
             card->index);
    return card;
}

static int slices_in_use(const struct mig_card *card)
{
    int used = 0;

    for (size_t i = 0; i < card->n_present; i++)
        used += mig_card_profile(card, card->present[i].instance.profile)->compute_slices;
    return used;
}

/* Kubernetes does not say which instances share a card, so they are laid on as few as hold them. */
static void add_instance(struct node *node, const struct gpu *like,
                         const struct mig_profile *profile)
{
    struct gpu *gpu = node->gpus;

    while (gpu < node->gpus + node->n_gpus &&
           (!gpu->partitions ||
            slices_in_use(gpu->partitions) + profile->compute_slices > COMPUTE_SLICES))
        gpu++;
    if (gpu == node->gpus + node->n_gpus) {
        gpu = add_card(node, like);
        gpu->mig = true;
        gpu->used_mib = UNSET;
        gpu->partitions = xcalloc(1, sizeof(*gpu->partitions));
    }

    struct mig_card *card = gpu->partitions;
    struct mig_instance *instance = &card->present[card->n_present++].instance;

    if (!mig_card_profile(card, profile->name))
        card->profiles[card->n_profiles++] = *profile;
    instance->start = MIG_START_UNKNOWN;
    memcpy(instance->profile, profile->name, sizeof(instance->profile));
    snprintf(instance->uuid, sizeof(instance->uuid), "%.40s-%d", gpu->uuid,
             (uint8_t)card->n_present);
}

/* "1g.5gb.me" is how a resource's name has "1g.5gb+me". */
static struct mig_profile profile_named(const char *name, int64_t memory_mib)
{
    struct mig_profile profile = {.compute_slices =
                                      max_i64(1, min_i64(strtol(name, NULL, 10), COMPUTE_SLICES)),
                                  .most = COMPUTE_SLICES};

    snprintf(profile.name, sizeof(profile.name), "%.*s", (int)strcspn(name, "-"), name);

    char *suffix = strstr(profile.name, "gb."), *size = strchr(profile.name, '.');

    if (suffix)
        suffix[2] = '+';
    profile.memory_mib =
        memory_mib ? memory_mib
                   : max_i64(1, 1024 * min_i64(size ? strtol(size + 1, NULL, 10) : 0, 4096));
    return profile;
}

static void add_instances(struct node *node, const json_t *digest, const struct gpu *like)
{
    const char *resource, *single = single_profile(digest);
    json_t *count;

    /* The largest first, which packs them as tightly as they can have been made. */
    for (int slices = COMPUTE_SLICES; slices > 0; slices--) {
        json_object_foreach(json_at(digest, "offers"), resource, count) {
            const char *name = text_equal(resource, GPU_RESOURCE)
                                   ? single
                                   : text_after(resource, MIG_RESOURCE_PREFIX);

            if (!name)
                continue;

            struct mig_profile profile =
                profile_named(name, label_number(digest, word_format("%s.memory", resource).text));

            for (int64_t i = 0; profile.compute_slices == slices && i < offered(digest, resource);
                 i++)
                add_instance(node, like, &profile);
        }
    }
}

static bool offers_any(const json_t *digest)
{
    const char *resource;
    json_t *count;

    json_object_foreach(json_at(digest, "offers"), resource, count)
        if (text_equal(resource, GPU_RESOURCE) || text_after(resource, MIG_RESOURCE_PREFIX))
            return true;
    return false;
}

void cards_of_node(struct node *node, const json_t *digest, bool may_share)
{
    const char *version = label(digest, "nvidia.com/cuda.driver-version.full");

    node->driver_version = *version ? xstrdup(version) : NULL;
    node->simulated = text_ends_with(version, SIM_VERSION_SUFFIX);
    if (!offers_any(digest)) {
        node->gpu_problem = xstrdup("no device plugin offers " GPU_RESOURCE);
        return;
    }

    struct gpu like = describe_card(digest);
    int64_t count = max_i64(offered(digest, GPU_RESOURCE),
                            min_i64(MAX_CARDS, json_int_at(digest, "gpus_present")));

    like.exclusive = !may_share || cards_obstacle(digest);
    for (int64_t i = 0; i < count && !single_profile(digest); i++)
        add_card(node, &like);
    add_instances(node, digest, &like);
}

/* The last, since placement begins with the first. */
static struct gpu *last_free_card(const struct node *node)
{
    for (size_t i = node->n_gpus; i--;) {
        struct gpu *gpu = &node->gpus[i];

        if (!gpu->mig && !gpu->n_bookings && !gpu->n_foreign_compute && !gpu->problem[0])
            return gpu;
    }
    return NULL;
}

static struct gpu *take_last_free_instance(const struct node *node, const char *profile)
{
    for (size_t i = node->n_gpus; i--;) {
        struct mig_card *card = node->gpus[i].partitions;

        for (size_t j = card ? card->n_present : 0; j--;) {
            struct mig_presence *presence = &card->present[j];

            if (!presence->booked && !presence->busy &&
                text_equal(presence->instance.profile, profile)) {
                presence->busy = true;
                return &node->gpus[i];
            }
        }
    }
    return NULL;
}

void cards_give_away(struct node *node, const json_t *digest, const char *resource, int64_t count,
                     const char *pod)
{
    bool is_gpu = text_equal(resource, GPU_RESOURCE);
    const char *profile =
        is_gpu ? single_profile(digest) : text_after(resource, MIG_RESOURCE_PREFIX);

    for (struct gpu *gpu;
         (is_gpu || profile) && count-- > 0 &&
         (gpu = profile ? take_last_free_instance(node, profile_named(profile, 0).name)
                        : last_free_card(node));) {
        if (!profile) {
            gpu->n_foreign_compute = 1;
            gpu->foreign_mib = gpu->usable_mib;
            gpu->used_mib = UNSET;
        }
        if (!gpu->foreign_processes)
            gpu->foreign_processes = json_array();
        json_array_append_new(gpu->foreign_processes,
                              json_pack("{sn so sn sb}", "pid", "name", json_text(pod), "used_mib",
                                        "graphics", false));
    }
}

void cards_withhold_unhealthy(struct node *node, const json_t *digest)
{
    struct gpu *gpu;

    for (int64_t n = json_int_at(digest, "gpus_present") - offered(digest, GPU_RESOURCE);
         n > 0 && (gpu = last_free_card(node)); n--)
        snprintf(gpu->problem, sizeof(gpu->problem), "the device plugin does not offer it");
}
