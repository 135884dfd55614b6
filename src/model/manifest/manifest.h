/* A workload as a file states it: Run:ai's form or our own. */
#pragma once

#include "model/catalog/file.h"
#include "model/spec.h"

#define MANIFEST_API_VERSION "gpuslice/v1"
#define MANIFEST_KIND "Workload"
#define MANIFEST_MAX_WORKLOADS 1000

struct manifest {
    struct spec spec;
    struct place place;
    bool elastic;
    bool printed; /* it has a workload's status too, so gpuslice wrote it */
    struct origin *origins;
    size_t n_origins;
};

/* Starts zeroed. */
struct manifests {
    struct manifest *items;
    size_t count;
    struct catalog_items catalog;
};

#define auto_manifests __attribute__((cleanup(manifests_clear)))

/* As in Compose and GitLab. */
static inline bool key_is_for_anchors(const char *key)
{
    return text_after(key, "x-") || *key == '.';
}

/* Adds the workloads, targets and configs of a file, of which there must be one. Their places
 * borrow `file`. */
int manifests_read(struct manifests *manifests, const char *file, const char *bytes, size_t length,
                   struct error *err);

/* Lays what the command line states over each, and settles what depends on both. The specs are
 * then ready to be checked, and each follows those that its "after" names. */
int manifests_complete(struct manifests *manifests, const struct spec *flags, struct error *err);

void manifests_clear(struct manifests *manifests);

/* Turns an error that names the API's paths into one with the file's line and spelling. */
int manifest_locate(const struct manifest *manifest, struct error *err);

/* A workload of the API as a document that reads back as the same spec. */
NEVER_NULL json_t *manifest_of_workload(const json_t *workload);
