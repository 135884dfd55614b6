/* A card in MIG mode: what it offers, what is on it, and what is booked.
 *
 * Instances that gpuslice made last as long as their jobs, so for placing they are just bookings.
 * The others are used as they are. */
#pragma once

#include "abi/mig.h"
#include "model/workload.h"

struct mig_presence {
    struct mig_instance instance;
    bool ours;
    bool busy; /* with a process that gpuslice did not start */
    int booked;
};

struct mig_card {
    bool may_configure;
    struct mig_profile profiles[MIG_MAX_PROFILES];
    size_t n_profiles;
    struct mig_presence present[MIG_MAX_INSTANCES];
    size_t n_present;

    /* For instances that we make. Counts, since room that is promised overlaps what is leaving. */
    int n_on_slice[8];
    uint8_t booked_slices;
    int n_booked[MIG_MAX_PROFILES];
};

static inline uint8_t mig_slices(int64_t start, int64_t count)
{
    return start < 0 || start > 7 || count > 8 ? 0 : (uint8_t)(((1U << count) - 1) << start);
}

const struct mig_profile *mig_card_profile(const struct mig_card *card, const char *name);

/* `sign` is 1 to book and -1 to release. */
void mig_card_count(struct mig_card *card, const struct booking *booking, int sign);

json_t *mig_card_to_json(const struct mig_card *card);
NEVER_NULL struct mig_card *mig_card_from_json(const json_t *document);

/* Makes a copy of a card look as if no job were on it. */
void mig_card_forget_use(struct mig_card *card);
