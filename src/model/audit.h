/* The log of what admins do. */
#pragma once

#include "base/json.h"
#include "base/text.h"

#define AUDIT_MAX_ENTRIES 100000
#define AUDIT_MAX_DETAILS_BYTES 4096
#define AUDIT_HIDDEN "hidden"

/* The texts are borrowed. */
struct audit_entry {
    int64_t id; /* 0 until it is stored */
    int64_t at_ms;
    const char *user;
    const char *token_id; /* NULL for a caller whom the kernel vouched for */
    const char *action;   /* "project.update" */
    const char *subject;  /* or NULL */
    int64_t workload_id;  /* or UNSET */
    const char *outcome;  /* "done", "refused", "failed", or "unknown" while it is under way */
    json_t *details;      /* or NULL */
};

struct audit_query {
    int64_t since_ms, until_ms, before_id; /* or UNSET */
    const char *user_glob, *action_glob;   /* or NULL */
    int64_t limit;
};

/* What may be kept of a request's body: nothing secret, and no more than AUDIT_MAX_DETAILS_BYTES.
 * NULL if it is no object or list. */
json_t *audit_details(const json_t *body);

/* A name from a route, with any token in it cut down to its id. */
struct word audit_subject(const char *name);

json_t *audit_to_json(const struct audit_entry *entry);
