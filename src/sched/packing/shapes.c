#include "sched/packing/shapes.h"

#include "base/hash.h"

static uint64_t hash_list(uint64_t hash, const struct strv *list)
{
    for (size_t i = 0; i < list->count; i++)
        hash = hash_text(hash, list->items[i]);
    return hash_number(hash, list->count);
}

static uint64_t hash_constraints(const struct resources *resources)
{
    uint64_t hash = hash_text(hash_text(0, resources->gpu.model), resources->gpu.mig_profile);

    hash = hash_list(hash, &resources->extended);
    return hash_list(hash_list(hash, &resources->node_selectors), &resources->tolerations);
}

struct amounts {
    int64_t values[6];
};

static struct amounts amounts_of(const struct resources *resources)
{
    return (struct amounts){{resources->cpu_millis.request, resources->memory_bytes.request,
                             resources->disk_bytes, resources->gpu.count,
                             resources->gpu.portion.request, resources->gpu.memory_bytes.request}};
}

static bool same_text(const char *a, const char *b)
{
    return a == b || text_equal(a, b);
}

static bool same_list(const struct strv *a, const struct strv *b)
{
    for (size_t i = 0; i < a->count && i < b->count; i++)
        if (!text_equal(a->items[i], b->items[i]))
            return false;
    return a->count == b->count;
}

static bool same_request(const struct resources *a, const struct resources *b)
{
    struct amounts of_a = amounts_of(a), of_b = amounts_of(b);

    return memcmp(&of_a, &of_b, sizeof(of_a)) == 0 && same_text(a->gpu.model, b->gpu.model) &&
           same_text(a->gpu.mig_profile, b->gpu.mig_profile) &&
           same_list(&a->node_selectors, &b->node_selectors) &&
           same_list(&a->tolerations, &b->tolerations) && same_list(&a->extended, &b->extended);
}

static struct shape **slot_for(struct shapes *shapes, const struct resources *resources,
                               uint64_t hash)
{
    for (size_t at = hash;; at++) {
        struct shape **slot = &shapes->by_hash[at % ARRAY_LEN(shapes->by_hash)];

        if (!*slot || ((*slot)->hash == hash && same_request(&(*slot)->resources, resources)))
            return slot;
    }
}

static struct shape *shape_new(const struct resources *resources, uint64_t hash)
{
    struct shape *shape = xcalloc(1, sizeof(*shape));
    struct resources *own = &shape->resources;

    *shape = (struct shape){*resources, hash, hash_constraints(resources)};
    own->gpu.model = xstrdup(resources->gpu.model);
    own->gpu.mig_profile = xstrdup(resources->gpu.mig_profile);
    own->node_selectors = strv_copy(&resources->node_selectors);
    own->tolerations = strv_copy(&resources->tolerations);
    own->extended = strv_copy(&resources->extended);
    own->cpu_millis.limit = own->memory_bytes.limit = UNSET;
    own->gpu.portion.limit = own->gpu.memory_bytes.limit = UNSET;
    return shape;
}

static void shape_free(struct shape *shape)
{
    free(shape->resources.gpu.model);
    free(shape->resources.gpu.mig_profile);
    strv_clear(&shape->resources.node_selectors);
    strv_clear(&shape->resources.tolerations);
    strv_clear(&shape->resources.extended);
    ranking_clear(&shape->ranking);
    free(shape->need_mib);
    free(shape);
}

static int latest_first(const void *left, const void *right)
{
    const struct shape *a = *(struct shape *const *)left, *b = *(struct shape *const *)right;

    return (a->used_at < b->used_at) - (a->used_at > b->used_at);
}

static int heaviest_first(const void *left, const void *right)
{
    const struct shape *a = *(struct shape *const *)left, *b = *(struct shape *const *)right;

    return a->weight != b->weight ? (a->weight < b->weight ? 1 : -1) : latest_first(left, right);
}

/* The latest stay too, or no new shape could ever gather weight. */
static void forget_some(struct shapes *shapes)
{
    size_t n_latest = MAX_SHAPES / 4, n_kept = MAX_SHAPES * 3 / 4;

    qsort(shapes->items, shapes->count, sizeof(*shapes->items), latest_first);
    qsort(shapes->items + n_latest, shapes->count - n_latest, sizeof(*shapes->items),
          heaviest_first);
    while (shapes->count > n_kept)
        shape_free(shapes->items[--shapes->count]);
    memset(shapes->by_hash, 0, sizeof(shapes->by_hash));
    for (struct shape **shape = shapes->items; shape < shapes->items + shapes->count; shape++)
        *slot_for(shapes, &(*shape)->resources, (*shape)->hash) = *shape;
}

struct shape *shapes_find(struct shapes *shapes, const struct resources *resources)
{
    struct amounts amounts = amounts_of(resources);
    uint64_t hash = hash_constraints(resources);

    for (size_t i = 0; i < ARRAY_LEN(amounts.values); i++)
        hash = hash_number(hash, (uint64_t)amounts.values[i]);

    struct shape *shape = *slot_for(shapes, resources, hash);

    if (!shape) {
        if (shapes->count == MAX_SHAPES)
            forget_some(shapes);
        shape = shapes->items[shapes->count++] = shape_new(resources, hash);
        *slot_for(shapes, resources, hash) = shape;
    }
    shape->used_at = ++shapes->clock;
    return shape;
}

void shapes_fade(struct shapes *shapes, double factor)
{
    for (size_t i = 0; i < shapes->count; i++)
        shapes->items[i]->weight *= factor;
}

void shapes_trim_rankings(struct shapes *shapes, size_t max_bytes)
{
    size_t bytes = 0;

    for (size_t i = 0; i < shapes->count; i++)
        bytes += ranking_bytes(&shapes->items[i]->ranking);
    if (bytes <= max_bytes)
        return;

    struct shape *by_use[MAX_SHAPES];

    memcpy(by_use, shapes->items, sizeof(by_use));
    qsort(by_use, shapes->count, sizeof(*by_use), latest_first);
    for (size_t i = shapes->count; i-- > 0 && bytes > max_bytes;) {
        bytes -= ranking_bytes(&by_use[i]->ranking);
        ranking_clear(&by_use[i]->ranking);
    }
}

void shapes_clear(struct shapes *shapes)
{
    for (size_t i = 0; i < shapes->count; i++)
        shape_free(shapes->items[i]);
    memset(shapes, 0, sizeof(*shapes));
}
