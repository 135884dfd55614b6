/* What estimate.c works out, and estimate_report.c shows. */
#pragma once

#include "cli/output.h"
#include "sizing/estimate/fit.h"

#define ESTIMATE_MAX_CARDS 64

struct estimate {
    enum method method;
    struct shape shape;
    struct plan plan;
    struct sum sum;
    struct catalog_model cards[ESTIMATE_MAX_CARDS];
    size_t n_cards;
    struct strv card_names; /* as typed, which the cards of a size borrow */
    struct strv notes;
};

void estimate_show(const struct estimate *estimate, enum output_format format);
