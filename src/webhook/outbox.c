#include "webhook/outbox.h"

#include "webhook/message.h"

#include <inttypes.h>

/* The documents of this kind are the messages, named by their ids, and the record. */
#define KIND "outbox"
#define RECORD "record"

const char *fate_name(enum fate fate)
{
    static const char *const names[] = {[FATE_DELIVERED] = "delivered",
                                        [FATE_REFUSED] = "refused",
                                        [FATE_EXPIRED] = "expired",
                                        [FATE_DROPPED] = "dropped"};

    return names[fate];
}

static struct word name_of(int64_t id)
{
    return word_format("%" PRId64, id);
}

static int64_t first_id(const struct outbox *outbox)
{
    return outbox->last_id + 1 - (int64_t)json_array_size(outbox->messages);
}

static json_t *record_to_json(const struct outbox *outbox)
{
    json_t *record = json_object();

    json_put(record, "last_id", json_integer(outbox->last_id));
    for (enum fate fate = 0; fate < N_FATES; fate++)
        json_put(record, fate_name(fate), json_integer(outbox->n_by_fate[fate]));
    json_put(record, "failed_posts", json_integer(outbox->n_failed_posts));
    json_put(record, "last_success_ms", json_optional(outbox->last_success_ms));
    json_put(record, "failing", json_boolean(outbox->failing));
    json_put(record, "held_until_ms", json_integer(outbox->held_until_ms));
    if (outbox->last_failure)
        json_put(record, "last_failure", json_incref(outbox->last_failure));
    return record;
}

static void read_record(struct outbox *outbox, const json_t *record)
{
    outbox->last_id = max_i64(0, json_int_at(record, "last_id"));
    for (enum fate fate = 0; fate < N_FATES; fate++)
        outbox->n_by_fate[fate] = max_i64(0, json_int_at(record, fate_name(fate)));
    outbox->n_failed_posts = max_i64(0, json_int_at(record, "failed_posts"));
    outbox->last_success_ms = json_int_at(record, "last_success_ms");
    outbox->failing = json_flag_at(record, "failing");
    outbox->held_until_ms = json_int_at(record, "held_until_ms");
    outbox->last_failure = json_incref(json_at(record, "last_failure"));
}

static void note_stored(struct outbox *outbox)
{
    outbox->stored_first_id = first_id(outbox);
    outbox->stored_last_id = outbox->last_id;
}

int outbox_load(struct outbox *outbox, struct store *store, struct error *err)
{
    auto_json json_t *documents = json_object();

    *outbox = (struct outbox){.messages = json_array()};
    if (store_load_documents(store, KIND, documents, err) < 0)
        return error_result(err);
    read_record(outbox, json_object_get(documents, RECORD));
    for (json_t *message;
         (message = json_object_get(documents, name_of(first_id(outbox) - 1).text));)
        json_array_insert(outbox->messages, 0, message);
    note_stored(outbox);
    return 0;
}

int outbox_save(struct outbox *outbox, struct store *store, struct error *err)
{
    auto_json json_t *record = record_to_json(outbox);
    int64_t first = first_id(outbox);
    int result = store_begin(store, err);

    for (int64_t id = outbox->stored_first_id;
         result == 0 && id < first && id <= outbox->stored_last_id; id++)
        result = store_save_document(store, KIND, name_of(id).text, NULL, err);
    for (int64_t id = max_i64(first, outbox->stored_last_id + 1);
         result == 0 && id <= outbox->last_id; id++)
        result = store_save_document(store, KIND, name_of(id).text,
                                     json_array_get(outbox->messages, id - first), err);
    if (result == 0)
        result = store_save_document(store, KIND, RECORD, record, err);
    result = store_end(store, result, err);
    if (result == 0)
        note_stored(outbox);
    return result;
}

void outbox_clear(struct outbox *outbox)
{
    json_decref(take_ptr(&outbox->messages));
    json_decref(take_ptr(&outbox->last_failure));
}

void outbox_add(struct outbox *outbox, json_t *taken)
{
    if (json_array_size(outbox->messages) >= OUTBOX_MAX_MESSAGES)
        outbox_remove_first(outbox, FATE_DROPPED);
    message_set_id(taken, ++outbox->last_id);
    json_array_append_new(outbox->messages, taken);
}

const json_t *outbox_first(const struct outbox *outbox)
{
    return json_array_get(outbox->messages, 0);
}

void outbox_remove_first(struct outbox *outbox, enum fate fate)
{
    json_array_remove(outbox->messages, 0);
    outbox->n_by_fate[fate]++;
}
