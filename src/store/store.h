/* Workloads on disk. What is committed survives a power cut. */
#pragma once

#include "model/audit.h"
#include "model/curve.h"
#include "model/spending.h"
#include "model/workload.h"

struct store;

/* Creates or migrates the file. One that is damaged, foreign or from a newer version is refused and
 * left as it is. `folder` only names it in errors. */
int store_open(int dir_fd, const char *folder, const char *name, struct store **ret_store,
               struct error *err);
void store_close(struct store *store);

/* Saving needs a transaction. store_end commits if `result` is zero, rolls back otherwise, and
 * returns the outcome of the whole. */
int store_begin(struct store *store, struct error *err);
int store_end(struct store *store, int result, struct error *err);

/* Writes the workload and its two latest attempts. Deletes what a finished one inherited. */
int store_save(struct store *store, const struct workload *workload, struct error *err);
int store_save_inherited(struct store *store, int64_t id, const json_t *inherited,
                         struct error *err);

/* Its descendants go with it. */
int store_delete(struct store *store, int64_t id, struct error *err);

/* Gives -ENOENT for an unknown id. */
int store_load(struct store *store, int64_t id, struct workload **ret_workload, struct error *err);

/* Gives NULL if nothing was inherited. */
int store_load_inherited(struct store *store, int64_t id, json_t **ret_inherited,
                         struct error *err);

/* Attempts count from 1. Loading gives an empty curve if there is none. */
int store_save_curve(struct store *store, int64_t id, size_t attempt, const struct curve *curve,
                     struct error *err);
int store_load_curve(struct store *store, int64_t id, size_t attempt, struct curve *ret_curve,
                     struct error *err);

/* Deletes the curves that end before that time, and the oldest of those beyond the limit. */
int store_sweep_curves(struct store *store, int64_t before_ms, int64_t limit_bytes,
                       struct error *err);

struct metric_point {
    const char *metric;
    int64_t step, at_ms;
    const json_t *value; /* a number, or null */
};

/* What a job reports. Thinning halves a metric that has more than `most` points. Loading adds a
 * list of {"step", "at", "value"} for each metric to an object. */
int store_add_point(struct store *store, int64_t id, const struct metric_point *point,
                    struct error *err);
int store_drop_points_after(struct store *store, int64_t id, int64_t step, struct error *err);
int store_thin_points(struct store *store, int64_t id, const char *metric, int64_t most,
                      struct error *err);
int store_load_points(struct store *store, int64_t id, json_t *by_metric, struct error *err);

/* Which workloads are fine-tuning jobs. Finding gives 0 for an unknown name. Listing adds to an
 * array the summaries of one user's, or with UNSET of all, each with its stored "state". */
int store_save_tuning_job(struct store *store, const struct workload *workload,
                          const json_t *summary, struct error *err);
int store_find_tuning_job(struct store *store, const char *name, int64_t *ret_id,
                          struct error *err);
int store_list_tuning_jobs(struct store *store, int64_t uid, json_t *list, struct error *err);

int store_add_spending(struct store *store, const struct workload *workload, const char *model,
                       const struct spending *spending, struct error *err);

/* Refuses a digest that is malformed, or with -ENOENT one whose blob the user lacks. */
int store_check_blobs(struct store *store, uid_t uid, const struct strv *digests,
                      struct error *err);

/* Keeps blobs for a workload that has been saved. Once it has finished, it has all of its blobs or
 * uses none. Digests that the user lacks are passed over: check them first. */
int store_use_blobs(struct store *store, int64_t id, uid_t uid, const struct strv *digests,
                    struct error *err);

/* The highest id ever stored, even if since deleted. */
int store_last_id(struct store *store, int64_t *ret_id, struct error *err);

struct store_name {
    const char *name;
    const char *project; /* or NULL for any */
    uid_t uid;
    const char *owner; /* in place of the uid, or NULL */
};

/* The latest run of a name, or failing that of a series. Gives 0 if there is none. */
int store_find_name(struct store *store, const struct store_name *name, int64_t *ret_id,
                    struct error *err);

/* A few of the users who have a workload of that name. */
int store_owners_of(struct store *store, const char *name, struct strv *owners, struct error *err);

/* The user's most recent names, for suggestions. */
int store_recent_names(struct store *store, uid_t uid, struct strv *names, struct error *err);

/* Whether the workloads after that id are of more than one user or project. */
int store_has_rivals(struct store *store, int64_t after_id, bool *ret_has, struct error *err);

/* Saving NULL deletes. Loading adds to an object. */
int store_save_document(struct store *store, const char *kind, const char *name,
                        const json_t *document, struct error *err);
int store_load_documents(struct store *store, const char *kind, json_t *by_name, struct error *err);

/* In a transaction of its own. A new entry gets its id, and all but the latest `n_kept` go. Listing
 * adds to an array, the latest first. */
int store_save_audit(struct store *store, struct audit_entry *entry, int64_t n_kept,
                     struct error *err);
int store_list_audit(struct store *store, const struct audit_query *asked, json_t *list,
                     struct error *err);

struct store_key {
    uid_t uid;
    int64_t job_id;
    const char *text, *digest;
    int64_t at_ms;
};

/* Saving drops the user's oldest keys beyond the limit. Loading leaves its results untouched unless
 * the key was saved since that time, and then says whether that was with the same digest. */
int store_save_key(struct store *store, const struct store_key *key, const json_t *results,
                   int64_t limit_bytes, struct error *err);
int store_load_key(struct store *store, const struct store_key *key, int64_t since_ms,
                   json_t **ret_results, bool *ret_same, struct error *err);
int store_sweep_keys(struct store *store, int64_t before_ms, struct error *err);

/* One document. Loading gives NULL if none was ever saved. */
int store_save_settings(struct store *store, const json_t *settings, struct error *err);
int store_load_settings(struct store *store, json_t **ret_settings, struct error *err);

struct report;
struct report_query;

/* Adds to the report what it asks for. */
int store_sum_spending(struct store *store, const struct report_query *asked, struct report *report,
                       struct error *err);

/* Rolls old hours into days, and deletes what is older still, in a transaction of its own. */
int store_sweep_spending(struct store *store, int64_t now_ms, int64_t retention_ms,
                         struct error *err);

struct store_query {
    bool unfinished;
    const char *name_glob; /* or NULL */
    int64_t after_id;
    int64_t limit;                    /* or -1 */
    const char *owner_glob, *project; /* or NULL */
    int64_t parent_id;                /* or 0 for any */
    bool brief;  /* of an array's members, only those that run or have failed */
    bool latest; /* the limit keeps the last, rather than the first */
};

/* In rising order. The caller frees the ids. */
int store_list(struct store *store, const struct store_query *query, int64_t **ret_ids,
               size_t *ret_count, struct error *err);

/* Frees what searches keep in memory, if there has been none since the last call. */
void store_sweep_listing(struct store *store);

/* Those that share its series, owner and project and have had an attempt, the latest first. */
int store_list_runs(struct store *store, const struct workload *of, int64_t limit,
                    int64_t **ret_ids, size_t *ret_count, struct error *err);

/* It and its descendants, less those whose end was stored before that time, which may be UNSET. */
int store_list_family(struct store *store, int64_t id, int64_t since_ms, int64_t **ret_ids,
                      size_t *ret_count, struct error *err);

/* The latest task with the same key, owner and parent; and the latest of its owner's with the same
 * cache key that ran and succeeded. Each gives 0 if there is none. */
int store_find_call(struct store *store, const struct workload *task, int64_t *ret_id,
                    struct error *err);
int store_find_cached(struct store *store, const struct workload *task, int64_t *ret_id,
                      struct error *err);
