/* A folder or file of the host, as a container sees it. */
#pragma once

#include "base/error.h"

#define MAX_VOLUMES 64

struct volume {
    char *source, *target;
    bool read_only;
    bool is_claim; /* the source is the name of a cluster's PersistentVolumeClaim */
};

#define auto_volume __attribute__((cleanup(volume_clear)))

/* "/data:/workspace/data", with ":ro" or ":rw", or "/data" for the same path inside. "claim:NAME"
 * may stand for the first path. */
int volume_parse(const char *text, struct volume *ret_volume, struct error *err);
void volume_clear(struct volume *volume);
bool volume_is_claim(const char *text);
