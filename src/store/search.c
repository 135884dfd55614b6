#include "store/search.h"

#include "base/clock.h"
#include "store/listing.h"

/* What a search makes of an owner or a project, once for all the entries that have it. */
struct verdict {
    bool passes, seen;
    unsigned words; /* a bit for each that it holds */
    int64_t rank;
};

struct hit {
    int64_t key;
    const struct listed *entry;
};

struct sieve {
    const struct workload_search *search;
    const struct listing *listing;
    struct strv words; /* in lower case */
    int64_t ids[SEARCH_MAX_WORDS];
    struct verdict *owners, *projects;
    int64_t now_ms;
};

static int compare_texts(const void *a, const void *b)
{
    return strverscmp(*(char *const *)a, *(char *const *)b);
}

static void sort_texts(struct strv *texts)
{
    if (texts->count)
        qsort(texts->items, texts->count, sizeof(char *), compare_texts);
}

static struct verdict *judge_labels(const struct labels *labels, const char *wanted,
                                    const struct strv *words)
{
    struct verdict *verdicts = xcalloc(labels->texts.count + 1, sizeof(*verdicts));
    auto_strv struct strv sorted = {0};

    for (size_t i = 0; i < labels->texts.count; i++)
        strv_add(&sorted, labels->texts.items[i]);
    sort_texts(&sorted);
    for (size_t rank = 0; rank < sorted.count; rank++) {
        const char *text = sorted.items[rank];
        struct verdict *verdict =
            &verdicts[json_integer_value(json_object_get(labels->numbers, text))];

        verdict->rank = (int64_t)rank;
        verdict->passes = !wanted || text_equal(text, wanted);
        for (size_t i = 0; i < words->count; i++)
            verdict->words |= strcasestr(text, words->items[i]) ? 1U << i : 0;
    }
    return verdicts;
}

static struct strv list_seen(const struct labels *labels, const struct verdict *verdicts)
{
    struct strv seen = {0};

    for (size_t i = 0; i < labels->texts.count; i++)
        if (verdicts[i].seen)
            strv_add(&seen, labels->texts.items[i]);
    sort_texts(&seen);
    return seen;
}

static const char *name_of(const struct sieve *sieve, const struct listed *entry)
{
    return sieve->listing->names.data + entry->name_at;
}

static bool passes_but_for_state(const struct sieve *sieve, const struct listed *entry)
{
    const struct workload_search *search = sieve->search;
    const struct verdict *owner = &sieve->owners[entry->owner],
                         *project = &sieve->projects[entry->project];

    if (!owner->passes || !project->passes || !(search->types >> entry->type & 1) ||
        (search->top_level && entry->parent_id != UNSET) ||
        (search->parent_id && entry->parent_id != search->parent_id))
        return false;
    for (size_t i = 0; i < sieve->words.count; i++)
        if (!((owner->words | project->words) >> i & 1) && entry->id != sieve->ids[i] &&
            !strstr(name_of(sieve, entry), sieve->words.items[i]))
            return false;
    return true;
}

/* A time that has not come yet is later than all that have. */
static int64_t key_of(const struct sieve *sieve, const struct listed *entry)
{
    switch (sieve->search->order) {
    case ORDER_STATE:
        return entry->state;
    case ORDER_OWNER:
        return sieve->owners[entry->owner].rank;
    case ORDER_PROJECT:
        return sieve->projects[entry->project].rank;
    case ORDER_TYPE:
        return entry->type;
    case ORDER_STARTED:
        return entry->started_ms == UNSET ? INT64_MAX : entry->started_ms;
    case ORDER_FINISHED:
        return entry->finished_ms == UNSET ? INT64_MAX : entry->finished_ms;
    case ORDER_DURATION:
        return entry->started_ms == UNSET
                   ? UNSET
                   : (entry->finished_ms == UNSET ? sieve->now_ms : entry->finished_ms) -
                         entry->started_ms;
    default:
        return 0;
    }
}

static int compare_hits(const void *first, const void *second, void *context)
{
    const struct sieve *sieve = context;
    const struct hit *a = first, *b = second;
    int order = sieve->search->order == ORDER_NAME
                    ? strverscmp(name_of(sieve, a->entry), name_of(sieve, b->entry))
                    : (a->key > b->key) - (a->key < b->key);

    if (!order)
        order = (a->entry > b->entry) - (a->entry < b->entry);
    return sieve->search->descending ? -order : order;
}

static void swap(struct hit *a, struct hit *b)
{
    struct hit held = *a;

    *a = *b;
    *b = held;
}

/* Quicksort, of only the part that will come to lie from `first` up to `end`. */
static void sort_window(struct sieve *sieve, struct hit *hits, int64_t count, int64_t first,
                        int64_t end)
{
    for (uint64_t dice = (uint64_t)sieve->now_ms; count > 1 && first < count && end > 0;) {
        int64_t n_before = 0;

        dice = dice * 6364136223846793005U + 1442695040888963407U;
        swap(&hits[(dice >> 32) % (uint64_t)count], &hits[count - 1]);
        for (int64_t i = 0; i < count - 1; i++)
            if (compare_hits(&hits[i], &hits[count - 1], sieve) < 0)
                swap(&hits[i], &hits[n_before++]);
        swap(&hits[n_before], &hits[count - 1]);
        if (end <= n_before) {
            count = n_before;
            continue;
        }
        sort_window(sieve, hits, n_before, first, end);
        hits += n_before + 1;
        count -= n_before + 1;
        first -= n_before + 1;
        end -= n_before + 1;
    }
}

static void sift(struct sieve *sieve, struct search_result *result)
{
    const struct workload_search *search = sieve->search;
    const struct listing *listing = sieve->listing;
    auto_free struct hit *hits = xreallocarray(NULL, listing->count + 1, sizeof(*hits));

    for (size_t i = 0; i < listing->count; i++) {
        const struct listed *entry =
            &listing->entries[search->descending ? listing->count - 1 - i : i];

        if (entry->state == N_STATES)
            continue;
        sieve->owners[entry->owner].seen = sieve->projects[entry->project].seen = true;
        if (!passes_but_for_state(sieve, entry))
            continue;
        result->n_in_state[entry->state]++;
        if (search->states >> entry->state & 1)
            hits[result->total++] = (struct hit){key_of(sieve, entry), entry};
    }

    int64_t first = min_i64(search->offset, result->total);
    int64_t end = min_i64(first + search->limit, result->total);

    if (search->order != ORDER_ID)
        sort_window(sieve, hits, result->total, first, end);
    result->ids = xcalloc(end - first + 1, sizeof(*result->ids));
    for (int64_t i = first; i < end; i++)
        result->ids[result->n_ids++] = hits[i].entry->id;
}

int store_search(struct store *store, const struct workload_search *search,
                 const struct workload *const *unsaved, size_t n_unsaved,
                 struct search_result *ret_result, struct error *err)
{
    if (listing_update(store, err) < 0)
        return error_result(err);

    const struct listing *listing = store->listing;
    struct sieve sieve = {search, listing, .now_ms = clock_wall_ms()};

    for (size_t i = 0; i < n_unsaved; i++) {
        struct listed *entry = listing_find(listing, unsaved[i]->id);

        if (!entry)
            continue;
        entry->state = (uint8_t)unsaved[i]->state;
        entry->started_ms = workload_started_ms(unsaved[i]);
        entry->finished_ms = unsaved[i]->finished_ms;
    }
    for (size_t i = 0; i < search->words.count && i < SEARCH_MAX_WORDS; i++) {
        strv_add(&sieve.words, search->words.items[i]);
        listing_fold_case(sieve.words.items[i]);
        if (!text_to_count(sieve.words.items[i], &sieve.ids[i]))
            sieve.ids[i] = UNSET;
    }
    sieve.owners = judge_labels(&listing->owners, search->owner, &sieve.words);
    sieve.projects = judge_labels(&listing->projects, search->project, &sieve.words);
    *ret_result = (struct search_result){0};
    sift(&sieve, ret_result);
    ret_result->owners = list_seen(&listing->owners, sieve.owners);
    ret_result->projects = list_seen(&listing->projects, sieve.projects);
    free(sieve.owners);
    free(sieve.projects);
    strv_clear(&sieve.words);
    return 0;
}
