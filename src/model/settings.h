/* What the server's admins can change while it runs. */
#pragma once

#include "base/json.h"
#include "model/url.h"

enum compute_shares {
    COMPUTE_SHARES_OFF,
    COMPUTE_SHARES_FAIR,
    COMPUTE_SHARES_STRICT
};

enum container_engine {
    ENGINE_AUTO,
    ENGINE_PODMAN,
    ENGINE_DOCKER
};

#define SETTING_HIDDEN "hidden"
#define SETTINGS_DEFAULT_PATIENCE_MS 3600000

struct settings {
    int64_t compute_shares;
    int64_t loan_wait_ms;      /* how long an allocation may wait for loans to come back */
    int64_t loan_grace_ms;     /* how long a borrower has to free what is recalled */
    int64_t queue_patience_ms; /* how long a job can be passed over before it goes first */
    int64_t container_engine;
    int64_t log_limit_bytes; /* for each attempt */
    int64_t sample_interval_ms;
    int64_t alert_delay_ms; /* how long a condition lasts before its alert fires or resolves */
    int64_t history_retention_ms, history_limit_bytes;
    int64_t report_retention_ms;
    int64_t blob_limit_bytes; /* for each user */
    int64_t blob_size_limit_bytes, blob_retention_ms;
    int64_t client_timeout_ms;
    int64_t request_rate, workload_limit;  /* for each user */
    char alert_webhook[URL_MAX_BYTES + 1]; /* or "" */
};

struct setting {
    const char *name; /* on the command line */
    const char *key;  /* in JSON; a quantity's ends in its unit, "_ms" or "_bytes" */
    size_t offset;
    const char *help;
    const char *choices[3];
    int64_t least, most; /* for a number */
    bool secret_url;
};

extern const struct setting all_settings[];
extern const size_t n_settings;

struct settings settings_default(void);

/* Changes what the document states, or on failure nothing. A number may be a string such as "10s".
 * Keys other than settings are an error, apart from `other_key`. */
int settings_read(struct settings *settings, const json_t *document, const char *other_key,
                  struct error *err);

/* Leaves the secrets out. */
json_t *settings_to_json(const struct settings *settings);

/* Adds them: null for one that is not set, and unless they are `revealed`, SETTING_HIDDEN. */
void settings_add_secrets(const struct settings *settings, bool revealed, json_t *document);

/* For a number. */
struct word setting_format(const struct setting *setting, int64_t value);

const char *compute_shares_name(int64_t compute_shares);
