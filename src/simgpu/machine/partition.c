/* A card's whole layout is one word, so that every change is one compare-and-swap. The word has two
 * fields for each place: the profile of the GPU instance that starts there, and the size of the
 * compute instance that does. No GPU instance has more compute slices than memory slices, so its
 * compute instances can be filed under its own places. Ids and UUIDs follow from shape and place.
 *
 * Each process on a compute instance holds a read lock on that place's byte of the state file. */
#include "simgpu/machine/partition.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "simgpu/machine/profile.h"

#define FIELD_BITS 3
#define FIELD_MASK UINT64_C(7)
#define FIRST_LOCK_BYTE (2 * MACHINE_SLOTS) /* after those of slot.c */

_Static_assert(PROFILES_PER_CARD <= FIELD_MASK && 2 * CARD_PLACES * FIELD_BITS <= 64,
               "a layout must fit its word");

static _Atomic uint64_t *layout_of(const struct machine *machine, const struct card *card)
{
    return &machine->state->layouts[card->index];
}

static unsigned field_shift(struct part part)
{
    return FIELD_BITS * (part.lanes ? CARD_PLACES + part.start + part.lane : part.start);
}

static uint64_t with(uint64_t layout, struct part part)
{
    return layout | (uint64_t)(part.lanes ?: part.profile) << field_shift(part);
}

static unsigned field(uint64_t layout, unsigned number)
{
    return layout >> FIELD_BITS * number & FIELD_MASK;
}

/* Anyone may write the file, so what makes no sense is passed over. */
static struct partition decode(const struct card *card, uint64_t layout)
{
    struct partition all = {0};

    for (unsigned start = 0, step; start < CARD_PLACES && card->mig; start += step) {
        const struct profile *profile = profile_get(card, field(layout, start));
        struct part part = {start, field(layout, start)};

        step = 1;
        if (!profile || !(profile->shape->starts >> start & 1))
            continue;
        step = profile->shape->memory_slices;
        all.gpu[all.n_gpu++] = part;
        for (; part.lane < profile->shape->compute_slices; part.lane++) {
            part.lanes = field(layout, CARD_PLACES + start + part.lane);
            if (profile_lane_starts(profile, part.lanes) >> part.lane & 1)
                all.compute[all.n_compute++] = part;
        }
    }
    return all;
}

static bool has(const struct partition *all, struct part part)
{
    const struct part *parts = part.lanes ? all->compute : all->gpu;

    for (unsigned i = 0; i < (part.lanes ? all->n_compute : all->n_gpu); i++)
        if (memcmp(&parts[i], &part, sizeof(part)) == 0)
            return true;
    return false;
}

static unsigned span(unsigned first, unsigned count)
{
    return ((1U << count) - 1) << first;
}

static unsigned busy_lanes(const struct partition *all, unsigned start)
{
    unsigned lanes = 0;

    for (unsigned i = 0; i < all->n_compute; i++)
        if (all->compute[i].start == start)
            lanes |= span(all->compute[i].lane, all->compute[i].lanes);
    return lanes;
}

static int check_fit(const struct card *card, uint64_t layout, struct part part)
{
    const struct profile *profile = profile_get(card, part.profile);
    const struct profile_shape *shape = profile->shape;
    struct partition all = decode(card, layout);

    if (part.lanes) {
        if (!has(&all, part_gpu_instance(part)))
            return -ENOENT;
        if (!(profile_lane_starts(profile, part.lanes) >> part.lane & 1))
            return -ENOSPC;
        return busy_lanes(&all, part.start) & span(part.lane, part.lanes) ? -ENOSPC : 0;
    }
    for (unsigned i = 0; i < all.n_gpu; i++) {
        const struct profile_shape *other = profile_get(card, all.gpu[i].profile)->shape;

        if ((shape->media && other->media) ||
            span(part.start, shape->memory_slices) & span(all.gpu[i].start, other->memory_slices))
            return -ENOSPC;
    }
    return shape->starts >> part.start & 1 ? 0 : -ENOSPC;
}

struct partition partition_read(const struct machine *machine, const struct card *card)
{
    struct partition all = decode(card, *layout_of(machine, card));
    unsigned n_allowed = 0;

    if (!*machine->devices_path)
        return all;
    for (unsigned i = 0; i < all.n_compute; i++) {
        struct card instance = partition_card(card, all.compute[i]);

        if (!machine_forbids(machine, instance.uuid))
            all.compute[n_allowed++] = all.compute[i];
    }
    all.n_compute = n_allowed;
    return all;
}

bool partition_has(const struct machine *machine, const struct card *card, struct part part)
{
    struct partition all = partition_read(machine, card);

    return has(&all, part);
}

int partition_add(const struct machine *machine, const struct card *card, struct part part)
{
    _Atomic uint64_t *layout = layout_of(machine, card);
    uint64_t old = *layout;
    int result;

    do
        result = check_fit(card, old, part);
    while (!result && !atomic_compare_exchange_weak(layout, &old, with(old, part)));
    return result;
}

unsigned partition_room(const struct machine *machine, const struct card *card, struct part part)
{
    uint64_t layout = *layout_of(machine, card);
    uint8_t *place = part.lanes ? &part.lane : &part.start;
    unsigned room = 0;

    for (*place = 0; *place < CARD_PLACES; ++*place) {
        if (check_fit(card, layout, part) == 0) {
            layout = with(layout, part);
            room++;
        }
    }
    return room;
}

static bool lock_place(const struct machine *machine, const struct card *card, struct part part,
                       int command, short type)
{
    off_t byte = FIRST_LOCK_BYTE + card->index * CARD_PLACES + part.start + part.lane;
    struct flock lock = {.l_type = type, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1};

    return fcntl(machine->fd, command, &lock) == 0;
}

static int erase(const struct machine *machine, const struct card *card, struct part part)
{
    _Atomic uint64_t *layout = layout_of(machine, card);
    uint64_t old = *layout;

    do {
        struct partition all = decode(card, old);

        if (!has(&all, part))
            return -ENOENT;
        if (!part.lanes && busy_lanes(&all, part.start))
            return -EBUSY;
    } while (!atomic_compare_exchange_weak(layout, &old, old & ~(FIELD_MASK << field_shift(part))));
    return 0;
}

int partition_remove(const struct machine *machine, const struct card *card, struct part part)
{
    /* Threads share the descriptor, and so its locks. */
    static pthread_mutex_t remover = PTHREAD_MUTEX_INITIALIZER;
    int result = -EBUSY;

    if (!part.lanes)
        return erase(machine, card, part);
    pthread_mutex_lock(&remover);
    /* This kind of lock also conflicts with the one that this process's own CUDA holds. */
    if (lock_place(machine, card, part, F_OFD_SETLK, F_WRLCK)) {
        result = erase(machine, card, part);
        lock_place(machine, card, part, F_OFD_SETLK, F_UNLCK);
    }
    pthread_mutex_unlock(&remover);
    return result;
}

bool partition_attach(const struct machine *machine, const struct card *card, struct part part)
{
    if (!lock_place(machine, card, part, F_SETLK, F_RDLCK))
        return false;
    if (partition_has(machine, card, part))
        return true;
    lock_place(machine, card, part, F_SETLK, F_UNLCK);
    return false;
}

/* The first half is a hash, so that prefixes tell instances apart. The second has the part itself
 * mixed into the card's, so that no two parts of a card collide. */
static void derive_uuid(struct card *instance)
{
    uint8_t *bytes = instance->uuid_bytes;
    uint64_t hash = UINT64_C(0xcbf29ce484222325);
    char *text = instance->uuid + sprintf(instance->uuid, PART_UUID_PREFIX);

    for (size_t i = 0; i < sizeof(struct part); i++)
        bytes[8 + i] ^= ((const uint8_t *)&instance->part)[i];
    for (size_t i = 0; i < sizeof(instance->uuid_bytes); i++)
        hash = (hash ^ bytes[i]) * UINT64_C(0x100000001b3);
    memcpy(bytes, &hash, sizeof(hash));

    for (size_t i = 0; i < sizeof(instance->uuid_bytes); i++)
        text += sprintf(text, i == 4 || i == 6 || i == 8 || i == 10 ? "-%02x" : "%02x", bytes[i]);
}

struct card partition_card(const struct card *card, struct part part)
{
    const struct profile *profile = profile_get(card, part.profile);
    unsigned slices = profile->shape->compute_slices, lanes = part.lanes ?: slices;
    struct card instance = *card;
    char share[8] = "";

    if (lanes < slices)
        snprintf(share, sizeof(share), "%uc.", lanes);
    snprintf(instance.name, sizeof(instance.name), "%.60s MIG %s%s", card->name, share,
             profile->name);
    instance.part = part;
    instance.total_mib = profile->memory_mib;
    instance.reserved_mib = instance.display_mib = 0;
    instance.multiprocessors = profile_lane_multiprocessors(card, profile, lanes);
    derive_uuid(&instance);
    return instance;
}

/* Places are numbered as a binary tree, from the whole card down. */
unsigned partition_gpu_id(const struct card *card, struct part part)
{
    unsigned card_size = profile_card_slices(card) > 4 ? 8 : 4;
    unsigned size = profile_get(card, part.profile)->shape->memory_slices;

    return (card_size + part.start) / size - 1;
}
