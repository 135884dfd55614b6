#include "model/audit.h"

#include "base/clock.h"

#define TOKEN_PREFIX "gps_"
#define TOKEN_ID_LENGTH 8
#define TOKEN_LEAST_DIGITS 16
#define MAX_DEPTH 16

/* Commands and variables are secret wherever a workload is shown, so they are here too. */
static bool is_secret(const char *key, const json_t *value)
{
    static const char *const words[] = {"args",  "command",  "credential", "credentials", "env",
                                        "key",   "password", "secret",     "environment", "secrets",
                                        "shell", "token",    "webhook"};
    auto_strv struct strv parts = strv_split(key, "_-.");

    /* A bare "key" is a toleration's or a label's. */
    if (json_is_null(value) || json_is_boolean(value) || text_equal(key, "key"))
        return false;
    for (size_t i = 0; i < parts.count; i++)
        for (size_t j = 0; j < ARRAY_LEN(words); j++)
            if (strcasecmp(parts.items[i], words[j]) == 0)
                return true;
    return false;
}

/* Returns where the id of the first token in the text starts, or NULL. */
static const char *find_token(const char *text)
{
    while ((text = strstr(text, TOKEN_PREFIX))) {
        text += strlen(TOKEN_PREFIX);
        if (strspn(text, "0123456789abcdef") >= TOKEN_LEAST_DIGITS)
            return text;
    }
    return NULL;
}

/* A URL keeps its secrets before an "@", or in its query. */
static json_t *safe_text(const char *text)
{
    const char *rest = strstr(text, "://");

    if (find_token(text) || (rest && strcspn(rest + 3, "@") < strcspn(rest + 3, "/")))
        return json_string(AUDIT_HIDDEN);
    if (rest && strchr(rest, '?'))
        return json_textf("%.*s?" AUDIT_HIDDEN, (int)(strchr(rest, '?') - text), text);
    return json_text(text);
}

static json_t *safe_copy(const json_t *value, int depth)
{
    const char *key;
    json_t *inner;

    if (json_is_string(value))
        return safe_text(json_string_value(value));
    if (!json_is_object(value) && !json_is_array(value))
        return json_incref((json_t *)value);
    if (depth == MAX_DEPTH)
        return json_string("...");

    json_t *copy = json_is_array(value) ? json_array() : json_object();

    for (size_t i = 0; i < json_array_size(value); i++)
        json_array_append_new(copy, safe_copy(json_array_get(value, i), depth + 1));
    json_object_foreach((json_t *)value, key, inner)
        json_object_set_new(copy, key,
                            is_secret(key, inner) ? json_string(AUDIT_HIDDEN)
                                                  : safe_copy(inner, depth + 1));
    return copy;
}

static size_t size_of(const json_t *value)
{
    return json_dumpb(value, NULL, 0, JSON_COMPACT | JSON_ENCODE_ANY);
}

json_t *audit_details(const json_t *body)
{
    if (!json_is_object(body) && !json_is_array(body))
        return NULL;

    auto_json json_t *safe = safe_copy(body, 0);

    if (size_of(safe) <= AUDIT_MAX_DETAILS_BYTES)
        return take_ptr(&safe);

    /* The short values are kept, so that a long one cannot push them out of sight. */
    json_t *kept = json_pack("{sb}", "truncated", true), *value;
    const char *key;

    for (size_t most = 64; most <= AUDIT_MAX_DETAILS_BYTES; most *= 8) {
        size_t size = size_of(kept);

        json_object_foreach(safe, key, value) {
            auto_json json_t *pair = json_pack("{sO}", key, value);
            size_t more = size_of(pair);

            if (more > most || size + more > AUDIT_MAX_DETAILS_BYTES || json_object_get(kept, key))
                continue;
            json_object_update(kept, pair);
            size += more;
        }
    }
    return kept;
}

struct word audit_subject(const char *name)
{
    const char *id = find_token(name);

    return id ? word_format("%.*s", TOKEN_ID_LENGTH, id) : word_format("%s", name);
}

json_t *audit_to_json(const struct audit_entry *entry)
{
    return json_pack("{sI ss so so ss so so ss sO?}", "id", (json_int_t)entry->id, "at",
                     clock_format(entry->at_ms).text, "user", json_text(entry->user), "token_id",
                     json_text(entry->token_id), "action", entry->action, "subject",
                     json_text(entry->subject), "workload_id", json_optional(entry->workload_id),
                     "outcome", entry->outcome, "details", entry->details);
}
