/* A project: what a group of workloads has in common, and what they may have together. */
#pragma once

#include "model/policy.h"

#define PROJECT_WEIGHT_ONE 1000

/* Numbers are UNSET where there is no such rule. */
struct project {
    char *name;
    char *default_image; /* for workloads that name none, or NULL */
    struct amounts quota, limit;
    int64_t weight;
    int64_t max_priority;
    int64_t idle_timeout_ms;
    struct policy policy;
    struct strv members;     /* none for everybody */
    struct strv default_for; /* users whose workloads go here unless they say otherwise */
};

#define auto_project __attribute__((cleanup(project_clear)))

/* With no name, no quota and no rules. */
struct project project_empty(void);

/* Changes what the document states; null or "none" takes a value back. A project keeps the name
 * that it has. */
int project_read(struct project *project, const json_t *document, struct error *err);
json_t *project_to_json(const struct project *project);
struct project project_copy(const struct project *project);
void project_clear(struct project *project);
