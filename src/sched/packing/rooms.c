#include "sched/packing/rooms.h"

#include "base/hash.h"
#include "sched/fit.h"

static bool is_in_service(const struct gpu *gpu)
{
    return !gpu->problem[0] && !gpu->excluded;
}

static bool same_kind(const struct gpu *a, const struct gpu *b)
{
    return a->usable_mib == b->usable_mib && a->mig == b->mig && a->exclusive == b->exclusive &&
           is_in_service(a) == is_in_service(b) && fit_same_model(a, b);
}

static int kind_of(struct rooms *rooms, const struct gpu *gpu, int guess)
{
    if (rooms->n_kinds && same_kind(rooms->kinds[guess].example, gpu))
        return guess;
    for (size_t i = 0; i < rooms->n_kinds; i++)
        if (same_kind(rooms->kinds[i].example, gpu))
            return (int)i;
    rooms->kinds = xreallocarray(rooms->kinds, rooms->n_kinds + 1, sizeof(*rooms->kinds));
    rooms->kinds[rooms->n_kinds] = (struct kind){gpu, gpu->usable_mib};
    rooms->largest_mib = max_i64(rooms->largest_mib, gpu->usable_mib);
    return (int)rooms->n_kinds++;
}

void rooms_build(struct rooms *rooms, const struct cluster *cluster)
{
    size_t n_cards = 0;
    int kind = 0;

    for (size_t i = 0; i < cluster->n_nodes; i++)
        n_cards += cluster->nodes[i].n_gpus;
    rooms_clear(rooms);
    *rooms = (struct rooms){.nodes = cluster->nodes,
                            .items = xcalloc(cluster->n_nodes, sizeof(*rooms->items)),
                            .count = cluster->n_nodes,
                            .cards = xcalloc(n_cards, sizeof(*rooms->cards)),
                            .largest_mib = 1};

    struct card *card = rooms->cards;

    for (size_t i = 0; i < cluster->n_nodes; i++) {
        const struct node *node = &cluster->nodes[i];

        rooms->items[i] = (struct room){
            .cards = card, .n_cards = (int)node->n_gpus, .tainted = node->taints.count > 0};
        for (size_t j = 0; j < node->n_gpus; j++) {
            card++->kind = kind = kind_of(rooms, &node->gpus[j], kind);
            rooms->kinds[kind].n_cards++;
        }
        rooms_update(rooms, i);
    }
}

static uint64_t fingerprint_of(const struct room *room)
{
    uint64_t hash =
        hash_number(hash_number(hash_number(0, 1), room->cpu_millis), room->memory_bytes);

    for (const struct card *card = room->cards; card < room->cards + room->n_cards; card++)
        hash = hash_number(hash_number(hash_number(hash, card->free_mib), card->level), card->kind);
    return hash_number(hash, room->disk_bytes);
}

void rooms_update(struct rooms *rooms, size_t index)
{
    const struct node *node = &rooms->nodes[index];
    struct room *room = &rooms->items[index];

    rooms->level_sum -= room->level_sum;
    room->cpu_millis = fit_is_crowded(node) ? 0 : fit_free_cpu(node);
    room->memory_bytes = fit_free_memory(node);
    room->disk_bytes = fit_free_disk(node);
    room->n_idle = room->level_sum = 0;
    for (size_t i = 0; i < node->n_gpus; i++) {
        const struct gpu *gpu = &node->gpus[i];
        struct card *card = &room->cards[i];
        bool idle = is_in_service(gpu) && fit_is_idle(gpu);

        card->free_mib = is_in_service(gpu) ? fit_free_mib(gpu) : 0;
        card->level = idle ? PORTION_WHOLE : kind_level(&rooms->kinds[card->kind], card->free_mib);
        room->n_idle += idle;
        room->level_sum += card->level;
    }
    rooms->level_sum += room->level_sum;
    room->fingerprint = room->tainted || node->n_stocks || json_object_size(node->labels)
                            ? 0
                            : fingerprint_of(room);
}

int64_t kind_need_mib(const struct kind *kind, const struct gpu_request *request)
{
    enum gpu_verdict verdict = request->count > 0 ? fit_gpu(kind->example, request) : GPU_UNUSABLE;

    if (verdict < GPU_BUSY)
        return UNSET;
    if (request->mig_profile)
        return mig_card_profile(kind->example->partitions, request->mig_profile)->memory_mib;
    return gpu_request_mib(request, kind->usable_mib).request;
}

int kind_need_level(const struct kind *kind, const struct gpu_request *request, int64_t need_mib)
{
    int64_t usable_mib = max_i64(1, kind->usable_mib);

    if (!request->mig_profile && request->portion.request != UNSET)
        return (int)request->portion.request;
    return (int)min_i64(PORTION_WHOLE,
                        max_i64(1, (need_mib * PORTION_WHOLE + usable_mib - 1) / usable_mib));
}

void rooms_clear(struct rooms *rooms)
{
    free(rooms->items);
    free(rooms->cards);
    free(rooms->kinds);
    *rooms = (struct rooms){0};
}
