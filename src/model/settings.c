#include "model/settings.h"

#include "model/quantity.h"

#include <inttypes.h>
#include <stdio.h>
#include <strings.h>

#define AT(member) #member, offsetof(struct settings, member)

const struct setting all_settings[] = {
    {"compute-shares", AT(compute_shares), "off, fair or strict: how jobs share a GPU's time",
     .choices = {"off", "fair", "strict"}},
    {"loan-wait", AT(loan_wait_ms), "how long an allocation may wait for loans to come back",
     .least = 1, .most = HOUR_MS},
    {"loan-grace", AT(loan_grace_ms), "how long a borrower has to free memory before it is ended",
     .least = 1, .most = HOUR_MS},
    {"queue-patience", AT(queue_patience_ms),
     "how long a job can be passed over before it goes first", .least = 1,
     .most = QUANTITY_MAX_DURATION_MS},
    {"container-engine", AT(container_engine), "auto, podman or docker: what runs --image",
     .choices = {"auto", "podman", "docker"}},
    {"log-limit", AT(log_limit_bytes), "how much output is kept of each new attempt", .least = MIB,
     .most = 1024 * GIB},
    {"sample-interval", AT(sample_interval_ms), "how often a job's use is noted", .least = 100,
     .most = 60000},
    {"alert-delay", AT(alert_delay_ms), "how long a condition lasts before its alert fires",
     .least = 100, .most = DAY_MS},
    {"alert-webhook", AT(alert_webhook), "the URL that alerts are posted to, or none",
     .secret_url = true},
    {"history-retention", AT(history_retention_ms), "how long an ended attempt's samples are kept",
     .least = 1, .most = QUANTITY_MAX_DURATION_MS},
    {"history-limit", AT(history_limit_bytes), "the most that all samples take on disk",
     .least = 1024, .most = 1024 * GIB},
    {"report-retention", AT(report_retention_ms), "how far back `report` can look", .least = DAY_MS,
     .most = QUANTITY_MAX_DURATION_MS},
    {"blob-limit", AT(blob_limit_bytes), "the most that one user's pipelines keep on the server",
     .least = MIB, .most = QUANTITY_MAX_BYTES},
    {"blob-size-limit", AT(blob_size_limit_bytes), "the largest value or file that tasks can pass",
     .least = MIB, .most = QUANTITY_MAX_BYTES},
    {"blob-retention", AT(blob_retention_ms), "how long a finished pipeline's results are kept",
     .least = 1, .most = QUANTITY_MAX_DURATION_MS},
    {"client-timeout", AT(client_timeout_ms), "how long the server waits for a silent client",
     .least = 100, .most = HOUR_MS},
    {"request-rate", AT(request_rate), "the most requests a second of one user or job", .least = 1,
     .most = 1000000},
    {"workload-limit", AT(workload_limit), "the most unfinished workloads of one user", .least = 1,
     .most = 100000000},
};

const size_t n_settings = ARRAY_LEN(all_settings);

struct settings settings_default(void)
{
    return (struct settings){COMPUTE_SHARES_OFF,
                             .loan_wait_ms = 10000,
                             .loan_grace_ms = 3000,
                             .queue_patience_ms = SETTINGS_DEFAULT_PATIENCE_MS,
                             .log_limit_bytes = 128 * MIB,
                             .sample_interval_ms = 5000,
                             .alert_delay_ms = 60000,
                             .history_retention_ms = 30 * DAY_MS,
                             .history_limit_bytes = 64 * MIB,
                             .report_retention_ms = 400 * DAY_MS,
                             .blob_limit_bytes = 256 * GIB,
                             .blob_size_limit_bytes = 64 * GIB,
                             .blob_retention_ms = 30 * DAY_MS,
                             .client_timeout_ms = 30000,
                             .request_rate = 1000,
                             .workload_limit = 100000};
}

const char *compute_shares_name(int64_t compute_shares)
{
    return all_settings[0].choices[compute_shares];
}

static int64_t *slot_of(const struct setting *setting, const struct settings *settings)
{
    return (int64_t *)((char *)settings + setting->offset);
}

static char *url_of(const struct setting *setting, const struct settings *settings)
{
    return (char *)settings + setting->offset;
}

static bool is_size(const struct setting *setting)
{
    return text_ends_with(setting->key, "_bytes");
}

static bool is_count(const struct setting *setting)
{
    return !is_size(setting) && !text_ends_with(setting->key, "_ms");
}

struct word setting_format(const struct setting *setting, int64_t value)
{
    if (is_count(setting))
        return word_format("%" PRId64, value);
    return is_size(setting) ? quantity_format_bytes(value) : quantity_format_duration(value);
}

static int read_value(const struct setting *setting, const json_t *value, int64_t *slot,
                      struct error *err)
{
    const char *text = json_is_string(value) ? json_string_value(value) : "";

    if (setting->choices[0]) {
        for (*slot = 0; *slot < (int64_t)ARRAY_LEN(setting->choices); ++*slot)
            if (strcasecmp(text, setting->choices[*slot]) == 0)
                return 0;
        return error_invalid(err, "expected %s, %s or %s.", setting->choices[0],
                             setting->choices[1], setting->choices[2]);
    }
    if (json_is_integer(value))
        *slot = json_integer_value(value);
    else if (is_count(setting) && !text_to_count(text, slot))
        return error_invalid(err, "expected a whole number.");
    else if (!is_count(setting) &&
             (is_size(setting) ? quantity_parse_bytes : quantity_parse_duration)(text, slot, err) <
                 0)
        return error_result(err);
    if (*slot < setting->least || *slot > setting->most)
        return error_invalid(err, "must lie between %s and %s.",
                             setting_format(setting, setting->least).text,
                             setting_format(setting, setting->most).text);
    return 0;
}

static int read_url(const json_t *value, char *slot, struct error *err)
{
    const char *text = json_is_string(value) ? json_string_value(value) : "";

    if (json_is_null(value) || strcasecmp(text, "none") == 0)
        text = "";
    else if (url_check(text, err) < 0)
        return error_invalid(err, "%s To have no URL, say none.", err->message);
    snprintf(slot, URL_MAX_BYTES + 1, "%s", text);
    return 0;
}

int settings_read(struct settings *settings, const json_t *document, const char *other_key,
                  struct error *err)
{
    struct settings changed = *settings;
    const char *key;
    json_t *value;

    if (!json_is_object(document))
        return error_invalid(err, "settings must be a JSON object.");
    json_object_foreach((json_t *)document, key, value) {
        const struct setting *setting = all_settings;

        while (setting < all_settings + n_settings && !text_equal(setting->key, key))
            setting++;
        if (text_equal(key, other_key))
            continue;
        if (setting == all_settings + n_settings)
            return error_invalid(err, "unknown setting \"%.100s\".", key);
        if ((setting->secret_url ? read_url(value, url_of(setting, &changed), err)
                                 : read_value(setting, value, slot_of(setting, &changed), err)) < 0)
            return error_prefix(err, "%s: ", setting->name);
    }
    *settings = changed;
    return 0;
}

json_t *settings_to_json(const struct settings *settings)
{
    json_t *document = json_object();

    for (const struct setting *setting = all_settings; setting < all_settings + n_settings;
         setting++) {
        if (setting->secret_url)
            continue;

        int64_t value = *slot_of(setting, settings);

        json_put(document, setting->key,
                 setting->choices[0] ? json_string(setting->choices[value]) : json_integer(value));
    }
    return document;
}

void settings_add_secrets(const struct settings *settings, bool revealed, json_t *document)
{
    for (const struct setting *setting = all_settings; setting < all_settings + n_settings;
         setting++) {
        const char *url = url_of(setting, settings);

        if (setting->secret_url)
            json_put(document, setting->key,
                     json_text(!*url      ? NULL
                               : revealed ? url
                                          : SETTING_HIDDEN));
    }
}
