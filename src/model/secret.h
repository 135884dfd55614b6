/* A job's use of one of a cluster's Secrets. gpuslice never reads them. */
#pragma once

#include "base/error.h"

/* With neither a variable nor a folder, each of its keys becomes a variable. */
struct secret {
    char *name;
    char *variable, *key;
    char *folder;
};

#define auto_secret __attribute__((cleanup(secret_clear)))

/* "NAME", "VARIABLE=NAME/KEY" or "NAME:/FOLDER". The result must be cleared even on failure. */
int secret_parse(const char *text, struct secret *ret_secret, struct error *err);
void secret_clear(struct secret *secret);
