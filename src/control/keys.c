/* Idempotency keys. One is stored in the commit that stores its workloads, so whatever crashes, a
 * repeated submission finds either both or neither. */
#include "base/clock.h"
#include "control/digest.h"
#include "control/private.h"

#define KEY_LIFE_MS DAY_MS
#define MAX_BYTES_EACH (8 * MIB)

static int hash_piece(const char *bytes, size_t length, void *hash)
{
    sha256_update(hash, length, (const uint8_t *)bytes);
    return 0;
}

void submit_key_set(struct submit_key *key, const char *text, const char *route, const json_t *body)
{
    struct sha256_ctx hash;

    sha256_init(&hash);
    hash_piece(route, strlen(route) + 1, &hash);
    json_dump_callback(body, hash_piece, &hash, JSON_COMPACT | JSON_SORT_KEYS | JSON_ENCODE_ANY);
    *key = (struct submit_key){.text = text, .digest = digest_finish(&hash)};
}

static struct store_key stored_form(const struct caller *caller)
{
    return (struct store_key){.uid = caller->uid,
                              .job_id = caller->job_id,
                              .text = caller->key->text,
                              .digest = caller->key->digest.text,
                              .at_ms = clock_wall_ms()};
}

int keys_recall(struct control *control, const struct caller *caller, json_t **ret_results,
                struct error *err)
{
    struct store_key key = stored_form(caller);
    auto_json json_t *results = NULL;
    bool same = true;

    if (store_load_key(control->store, &key, key.at_ms - KEY_LIFE_MS, &results, &same, err) < 0)
        return error_result(err);
    if (!same)
        return error_refuse(err, ERANGE,
                            "Idempotency-Key: you have used this key for a different request. Send "
                            "that again, or choose a new key.");
    caller->key->replayed = results;
    *ret_results = take_ptr(&results);
    return 0;
}

int keys_save_due(struct control *control, struct error *err)
{
    if (!control->key_due.caller)
        return 0;

    struct store_key key = stored_form(control->key_due.caller);

    return store_save_key(control->store, &key, control->key_due.results, MAX_BYTES_EACH, err);
}

void keys_sweep(struct control *control)
{
    struct error err;

    if (store_sweep_keys(control->store, clock_wall_ms() - KEY_LIFE_MS, &err) < 0)
        log_line("%s", err.message);
}
