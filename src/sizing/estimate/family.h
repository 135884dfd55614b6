/* What config.c and family.c share. */
#pragma once

#include "model/document/document.h"
#include "sizing/estimate/shape.h"

#define MAX_LAYERS 10000
#define MAX_HEADS 65536
#define MAX_EXPERTS (1 << 20)
#define MAX_WIDTH (1 << 24)
#define MAX_POSITIONS (1LL << 40)

/* One object of a config. It keeps its first error, and goes on giving harmless values. */
struct section {
    const struct item *map;
    struct strv defaults; /* as KEY=VALUE */
    struct error *err;
    bool failed;
};

struct family {
    const char *model_types;
    enum structure structure;
    unsigned traits;
    int norms_per_layer;  /* 0 for the usual two */
    const char *defaults; /* transformers' own, for the keys that a file may leave out */
    void (*adjust)(struct section *section, struct shape *shape);
};

const struct family *family_find(const char *model_type);

/* For a model of no known family: guesses one from its keys. */
struct family family_guess(struct section *section);

/* `keys` are alternatives, with spaces between them. Null counts as absent, but hides a default. */
const struct item *section_item(const struct section *section, const char *keys);
NEVER_NULL const char *section_text(const struct section *section, const char *keys);
bool section_flag(struct section *section, const char *keys, bool fallback);
int64_t section_count(struct section *section, const char *keys, int64_t most, int64_t fallback);

/* The same for a count that must be there, and above 0. */
int64_t section_size(struct section *section, const char *keys, int64_t most);

/* Whether a name under "architectures" contains `part`. */
bool section_names_class(const struct section *section, const char *part);

static inline void shape_set_trait(struct shape *shape, unsigned traits, bool present)
{
    shape->traits = present ? shape->traits | traits : shape->traits & ~traits;
}
