/* What a word that is being typed could become. */
#pragma once

#include "cli/client.h"

struct candidates {
    const char *typed; /* the beginning that they all have */
    const char *lead;  /* what stands before that in the shell's word: "--project=", or "" */
    struct strv given;
    struct client client;
};

enum name_kind {
    NAMES_NONE,
    NAMES_WORKLOADS,
    NAMES_UNFINISHED_WORKLOADS,
    NAMES_PROJECTS,
    NAMES_CONFIGS,
    NAMES_TARGETS,
    NAMES_REQUESTS,
    NAMES_NODES,
    NAMES_TOKENS
};

/* Prints it if it begins as was typed, and is new. */
void candidates_offer(struct candidates *candidates, const char *word, const char *description);

/* Asks the server, if one is running. A failure only means fewer candidates. */
void candidates_offer_names(struct candidates *candidates, enum name_kind kind);
