#include "cli/selection.h"

#include "cli/phrase.h"
#include "cli/tree.h"
#include "model/array.h"

static bool skips_finished(enum reach reach)
{
    return reach == UNFINISHED_RUNS || reach == UNFINISHED_RUNS_AND_TASKS;
}

/* `chosen` is keyed by id, which drops repeats and keeps the order. */
static void choose(json_t *chosen, json_t *workload)
{
    json_object_set(chosen, phrase_id(workload, "id").text, workload);
}

int selection_list_members(struct client *client, const json_t *array, unsigned filters,
                           json_t **ret_members, struct error *err)
{
    auto_free char *pattern =
        xasprintf("%s/%s[[]*", json_text_at(array, "owner"), json_text_at(array, "name"));
    const char *project = client->project;
    auto_json json_t *matches = NULL;

    client->project = json_text_at(array, "project");

    int result = client_list(client, pattern, filters, &matches, err);

    client->project = project;
    *ret_members = json_array();
    for (size_t i = 0; i < json_array_size(matches); i++)
        if (json_int_at(json_array_get(matches, i), "parent") == json_int_at(array, "id"))
            json_array_append(*ret_members, json_array_get(matches, i));
    return result;
}

static char *full_name(const json_t *workload)
{
    return xasprintf("%s/%s/%s", json_text_at(workload, "project"), json_text_at(workload, "owner"),
                     json_text_at(workload, "name"));
}

/* An array stands for its members, and a task for its descendants. */
static bool is_stood_for(const json_t *workload, const json_t *matched, enum reach reach)
{
    if (reach == UNFINISHED_RUNS_AND_TASKS && tree_is_task(workload))
        return false;
    return json_object_get(matched, phrase_id(workload, "parent").text) ||
           json_object_get(matched, phrase_id(workload, "root").text);
}

static int choose_matches(struct client *client, const char *pattern, enum reach reach,
                          json_t *chosen, struct error *err)
{
    auto_json json_t *matches = NULL, *latest = json_object(), *matched = json_object();
    json_t *workload;
    size_t i;

    if (client_list(client, pattern, LIST_MINE | (skips_finished(reach) ? LIST_UNFINISHED : 0),
                    &matches, err) < 0)
        return error_result(err);
    if (json_array_size(matches) == 0)
        return error_refuse(err, ENOENT, "no %sworkload matches \"%.100s\".",
                            skips_finished(reach) ? "unfinished " : "", pattern);
    json_array_foreach(matches, i, workload) {
        auto_free char *name = full_name(workload);

        json_object_set(latest, name, workload);
    }
    json_array_foreach(matches, i, workload) {
        auto_free char *name = full_name(workload);

        if (!is_stood_for(workload, matched, reach) &&
            (reach != LATEST_RUNS || json_object_get(latest, name) == workload))
            choose(chosen, workload);
        choose(matched, workload);
    }
    return 0;
}

static int choose_members(struct client *client, const json_t *array, const char *indexes,
                          enum reach reach, json_t *chosen, struct error *err)
{
    auto_json json_t *members = NULL;
    struct array wanted = {0};
    bool found = false;

    if (selection_list_members(client, array, skips_finished(reach) ? LIST_UNFINISHED : 0, &members,
                               err) < 0 ||
        array_parse(text_equal(indexes, "*") ? json_text_at(array, "array") : indexes, &wanted,
                    err) < 0)
        return error_result(err);
    /* Both rise. */
    for (size_t i = 0, next = 0; i < json_array_size(members); i++) {
        int64_t index = json_int_at(json_array_get(members, i), "array_index");

        while (next < wanted.count && wanted.indexes[next] < index)
            next++;
        if (next < wanted.count && wanted.indexes[next] == index) {
            choose(chosen, json_array_get(members, i));
            found = true;
        }
    }
    free(wanted.indexes);
    return found ? 0
                 : error_refuse(err, ENOENT, "%s has no %smember among %.100s.",
                                json_text_at(array, "name"),
                                skips_finished(reach) ? "unfinished " : "", indexes);
}

/* After the name of an array, as in "fit[*]" and "fit[3-17]", brackets hold indexes. */
static int choose_by_pattern(struct client *client, const char *pattern, enum reach reach,
                             json_t *chosen, struct error *err)
{
    size_t length = strcspn(pattern, "*?[");
    const char *inside = pattern + length + 1;
    size_t n_inside = text_equal(inside, "*]") ? 1 : strspn(inside, "0123456789,-:");
    auto_free char *name = xstrndup(pattern, length), *indexes = xstrndup(inside, n_inside);
    auto_json json_t *array = NULL;

    if (length && pattern[length] == '[' && text_equal(inside + n_inside, "]") &&
        client_get_workload(client, name, &array, err) < 0 && err->code != ENOENT)
        return error_result(err);
    return phrase_is_array(array) ? choose_members(client, array, indexes, reach, chosen, err)
                                  : choose_matches(client, pattern, reach, chosen, err);
}

int selection_resolve(struct invocation *call, enum reach reach, json_t **ret_list,
                      struct error *err)
{
    auto_json json_t *chosen = json_object();
    const char *id;
    json_t *workload;

    for (size_t i = 0; i < call->words.count; i++) {
        const char *word = call->words.items[i];
        auto_json json_t *named = NULL;

        if (strpbrk(word, "*?[") && !array_name_length(word)
                ? choose_by_pattern(&call->client, word, reach, chosen, err) < 0
                : client_get_workload(&call->client, word, &named, err) < 0)
            return error_result(err);
        if (named)
            choose(chosen, named);
    }
    *ret_list = json_array();
    json_object_foreach(chosen, id, workload)
        json_array_append(*ret_list, workload);
    return 0;
}
