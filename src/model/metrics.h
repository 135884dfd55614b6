/* Figures for Prometheus. They are gathered, in any order, in a JSON object with a family for each
 * name: {"name", "type", "help", "samples": [{"labels", "value"}]}. */
#pragma once

#include "base/buf.h"
#include "base/json.h"

#define METRICS_CONTENT_TYPE "text/plain; version=0.0.4; charset=utf-8"

/* What an integer counts. Its sample is in the base unit: bytes, seconds, cores, GPUs or a ratio.
 */
enum metric_scale {
    IN_ONES,
    IN_MIB,
    IN_PERCENT,
    IN_THOUSANDTHS,
    IN_MILLIONTHS,
};

/* What samples are about: a card, a project, a workload. */
struct subject {
    json_t *families;
    const char *prefix; /* of its names, after "gpuslice_" */
    json_t *labels;
};

#define auto_subject __attribute__((cleanup(subject_clear)))

/* Has the labels of `parent`, and then these pairs of name and value, up to a NULL. */
struct subject subject_within(const struct subject *parent, const char *prefix, ...)
    __attribute__((sentinel));
void subject_clear(struct subject *subject);

/* A negative value is unknown, and gets no sample. A name that ends in _total is a counter's. */
void metric_add(const struct subject *subject, const char *name, int64_t value,
                enum metric_scale scale, const char *help);

json_t *metrics_to_list(const json_t *families);

/* Prometheus's text format. */
void metrics_to_text(const json_t *families, struct buf *out);
