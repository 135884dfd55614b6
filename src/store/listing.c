#include "store/listing.h"

#include <ctype.h>

#define ENTRIES_AT_A_TIME 4096

/* Beyond this, loading it anew is no slower. */
#define MAX_STALE_IDS 50000

#define SELECT_LISTED \
    "SELECT id, parent, started_ms, finished_ms, state, type, name, owner, project FROM workloads"

void listing_fold_case(char *text)
{
    for (; *text; text++)
        *text = (char)tolower((unsigned char)*text);
}

static uint32_t label_number(struct labels *labels, const char *text)
{
    const json_t *known = json_object_get(labels->numbers, text);

    if (known)
        return (uint32_t)json_integer_value(known);
    json_object_set_new_nocheck(labels->numbers, text,
                                json_integer((json_int_t)labels->texts.count));
    strv_add(&labels->texts, text);
    return (uint32_t)labels->texts.count - 1;
}

/* An entry starts with its id. */
static int compare_ids(const void *first, const void *second)
{
    int64_t a = *(const int64_t *)first, b = *(const int64_t *)second;

    return (a > b) - (a < b);
}

struct listed *listing_find(const struct listing *listing, int64_t id)
{
    return listing->count
               ? bsearch(&id, listing->entries, listing->count, sizeof(struct listed), compare_ids)
               : NULL;
}

static struct listed *append(struct listing *listing, const struct query *row)
{
    const char *name = query_text(row, 6);

    if (listing->count % ENTRIES_AT_A_TIME == 0)
        listing->entries = xreallocarray(listing->entries, listing->count + ENTRIES_AT_A_TIME,
                                         sizeof(struct listed));

    struct listed *entry = &listing->entries[listing->count++];

    *entry = (struct listed){.id = query_number(row, 0),
                             .parent_id = query_number(row, 1),
                             .type = (uint8_t)query_number(row, 5),
                             .name_at = (uint32_t)listing->names.length,
                             .owner = label_number(&listing->owners, query_text(row, 7)),
                             .project = label_number(&listing->projects, query_text(row, 8))};
    buf_add(&listing->names, name, strlen(name) + 1);
    listing_fold_case(listing->names.data + entry->name_at);
    return entry;
}

static void take_progress(struct listed *entry, const struct query *row)
{
    entry->started_ms = query_number(row, 2);
    entry->finished_ms = query_number(row, 3);
    entry->state = (uint8_t)workload_state_named(query_text(row, 4));
}

static void on_write(void *context, int action, const char *database, const char *table,
                     sqlite3_int64 row_id)
{
    struct buf *ids = &((struct listing *)context)->stale_ids;
    int64_t id = row_id;

    (void)action, (void)database;
    if (text_equal(table, "workloads") && ids->length < MAX_STALE_IDS * sizeof(id))
        buf_add(ids, &id, sizeof(id));
}

static int load(struct store *store, struct error *err)
{
    auto_query struct query rows = query_start(store, SELECT_LISTED " ORDER BY id");
    struct listing *listing = store->listing = xcalloc(1, sizeof(*listing));
    int result;

    listing->owners.numbers = json_object();
    listing->projects.numbers = json_object();
    sqlite3_update_hook(store->db, on_write, listing);
    while ((result = query_step(&rows, err)) > 0)
        take_progress(append(listing, &rows), &rows);
    return result;
}

static int reread(struct store *store, int64_t id, struct error *err)
{
    auto_query struct query row = query_start(store, SELECT_LISTED " WHERE id = ?");
    struct listed *entry = listing_find(store->listing, id);

    query_bind_number(&row, id);

    int result = query_step(&row, err);

    if (result > 0)
        take_progress(entry ?: append(store->listing, &row), &row);
    else if (entry)
        entry->state = N_STATES;
    return result < 0 ? result : 0;
}

static int catch_up(struct store *store, struct error *err)
{
    int64_t *ids = (int64_t *)store->listing->stale_ids.data;
    size_t count = store->listing->stale_ids.length / sizeof(*ids);

    if (count)
        qsort(ids, count, sizeof(*ids), compare_ids);
    for (size_t i = 0; i < count; i++)
        if ((!i || ids[i] != ids[i - 1]) && reread(store, ids[i], err) < 0)
            return error_result(err);
    buf_clear(&store->listing->stale_ids);
    return 0;
}

int listing_update(struct store *store, struct error *err)
{
    if (store->listing && store->listing->stale_ids.length == MAX_STALE_IDS * sizeof(int64_t))
        listing_drop(store);
    if ((store->listing ? catch_up(store, err) : load(store, err)) < 0) {
        listing_drop(store);
        return error_result(err);
    }
    store->listing->used = true;
    return 0;
}

void listing_drop(struct store *store)
{
    struct listing *listing = take_ptr(&store->listing);

    if (!listing)
        return;
    sqlite3_update_hook(store->db, NULL, NULL);
    free(listing->entries);
    buf_clear(&listing->names);
    buf_clear(&listing->stale_ids);
    strv_clear(&listing->owners.texts);
    strv_clear(&listing->projects.texts);
    json_decref(listing->owners.numbers);
    json_decref(listing->projects.numbers);
    free(listing);
}

void store_sweep_listing(struct store *store)
{
    if (store->listing && store->listing->used)
        store->listing->used = false;
    else
        listing_drop(store);
}
