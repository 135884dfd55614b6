/* The least of a card that holds a sum. */
#pragma once

#include "abi/catalog.h"
#include "sizing/estimate/sum.h"

struct fit {
    int64_t context_bytes;   /* 0 by the rule of thumb */
    int64_t total_bytes;     /* if one card held it all */
    int64_t n_gpus;          /* 0 if no number of them will do */
    int64_t portion;         /* thousandths of each */
    int64_t request_mib;     /* what the portion comes to */
    const char *mig_profile; /* or NULL */
    int64_t mig_mib;
    struct word flags, mig_flags; /* or "" */
};

/* A card of which only the size on the box is known. It has no family. */
struct catalog_model fit_card_of_size(const char *name, int64_t bytes);

/* The size on the box: 24 GiB for an A10. */
int64_t fit_nominal_bytes(const struct catalog_model *card);

static inline int64_t fit_usable_mib(const struct catalog_model *card)
{
    return card->total_mib - card->reserved_mib;
}

struct fit fit_find(const struct sum *sum, enum method method, const struct catalog_model *card);
