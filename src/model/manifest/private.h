/* What the files that read a manifest share. */
#pragma once

#include "model/manifest/manifest.h"
#include "model/spec_json.h"

/* Where a field, a group or one item of a list was stated. */
struct origin {
    char *path;     /* in the API */
    char *spelling; /* in the file, or the flag */
    char *item;     /* or NULL */
    struct place place;
};

struct reader {
    struct manifest *manifest;
    struct spec *spec;
    bool run_ai;
    struct error *err;
};

/* One key of a map. */
struct setting {
    const struct item *key, *value; /* NULL for a key that is not there */
    struct word name;               /* as the API would spell it */
    struct word spelling;           /* "spec.workingDir" */
};

/* The keys of a map that are read together, and not by the table of fields. */
struct special_keys {
    const char *const *names; /* ends with NULL */
    struct setting *found;    /* one for each name */
};

/* fields.c. `where` is the map as the file spells it, and `parent` is as in spec_key_find. */
struct setting setting_of(const struct entry *entry, const char *where);
int setting_blame(struct reader *reader, const struct setting *setting, const struct item *value);
int setting_text(struct reader *reader, const struct setting *setting, const char **ret_text);
int setting_read(struct reader *reader, const struct setting *setting, const char *parent);
int fields_read(struct reader *reader, const struct item *map, const char *where,
                const char *parent, struct special_keys special);

#define setting_refuse(reader, setting, ...)              \
    (error_set((reader)->err, true, EINVAL, __VA_ARGS__), \
     setting_blame(reader, setting, (setting)->value))

static inline bool setting_is_stated(const struct setting *setting)
{
    return setting->value && setting->value->kind != ITEM_NULL;
}

/* lists.c */
int list_read(struct reader *reader, const struct setting *setting, const struct field *field);
int command_read(struct reader *reader, const struct setting *command, const struct setting *args);

/* gpu.c */
int gpu_read(struct reader *reader, const struct setting *gpu);
int gpu_stretch(struct gpu_request *gpu, struct error *err);

/* order.c. Moves each workload ahead of the first that comes after it. */
int manifests_order(struct manifests *manifests, struct error *err);

/* origins.c. A later origin hides an earlier one. */
void origin_add(struct manifest *manifest, const char *path, const char *spelling,
                struct place place, const char *item);
void origins_clear(struct manifest *manifest);
