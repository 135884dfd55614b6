/* What workloads use, for the eye. A figure that is UNSET is shown as "?", never as zero. */
#pragma once

#include "cli/output.h"

typedef struct word use_format(int64_t figure);

use_format use_bytes, use_mib, use_cores, use_percent;

/* The same, with the word "unknown". */
struct word use_spelt_out(use_format *format, int64_t figure);

/* A bar between brackets: what is used, what is booked beyond that, and the rest of the whole. */
struct bar {
    int64_t used, booked, whole;
    size_t width;
    bool ascii;
    bool part_of_card; /* the rest is not free, but others' */
};

char *use_bar(struct bar bar);
struct word use_bar_legend(bool ascii);

/* Five cells of used against requested: for a finished workload, its peaks and means. */
#define USE_HEADINGS "GPU MEMORY\tGPU UTIL\tCORES\tMEMORY\tDISK"

void use_add_cells(struct table *table, const json_t *workload);

/* Joins the kinds of its firing alerts. */
void use_add_firing_alerts(struct buf *text, const json_t *workload);
