/* Applying the targets and configs of files. Each replaces the one of its name, and none is saved
 * until the server has found all of them good. */
#include "cli/catalog.h"

/* The document of a target in the files that a config names, or NULL. */
static json_t *target_among(const struct catalog_items *items, const json_t *config)
{
    const json_t *given = json_at(config, "target");
    /* One that was printed with its id is only a copy, so the files' own goes before it. */
    auto_free char *wanted = json_at(given, "id") ? catalog_key(given) : json_to_bytes(given);
    json_t *found = NULL;

    for (size_t i = 0; i < items->count; i++) {
        json_t *target = items->items[i].document;
        auto_free char *key = catalog_key(target);

        if (items->items[i].kind == CATALOG_TARGET &&
            (text_equal(key, wanted) || text_equal(json_text_at(target, "name"), wanted)) &&
            (!found || json_equal(json_at(target, "namespace"), json_at(config, "namespace"))))
            found = target;
    }
    return found;
}

/* `outcomes` holds those of the targets, by key. In a trial they have not been saved. */
static json_t *body_of(const struct catalog_items *items, const struct catalog_item *item,
                       const json_t *outcomes, bool trial)
{
    json_t *body = json_copy(item->document), *target = target_among(items, body);

    if (!target)
        return body;

    auto_free char *key = catalog_key(target);
    bool is_missing =
        trial && text_equal(json_string_value(json_object_get(outcomes, key)), "created");

    json_put(body, "target", is_missing ? json_incref(target) : json_string(key));
    return body;
}

static int send_kind(struct invocation *call, const struct catalog_items *items,
                     enum catalog_kind kind, bool trial, json_t *outcomes, json_t *results,
                     struct error *err)
{
    for (const struct catalog_item *item = items->items; item < items->items + items->count;
         item++) {
        if (item->kind != kind)
            continue;

        auto_free char *path = catalog_path(kind, item->document, trial);
        auto_free char *key = catalog_key(item->document);
        auto_json json_t *body = body_of(items, item, outcomes, trial), *entry = NULL;

        if (client_call(&call->client, "PUT", path, body, &entry, err) < 0)
            return err->refused && err->code != EACCES ? catalog_item_locate(item, err)
                                                       : error_result(err);
        if (kind == CATALOG_TARGET)
            json_object_set(outcomes, key, json_at(entry, "outcome"));
        json_array_append(results, entry);
    }
    return 0;
}

/* Targets go first, wherever they stand. */
static int send_all(struct invocation *call, const struct catalog_items *items, bool trial,
                    json_t *results, struct error *err)
{
    auto_json json_t *outcomes = json_object();

    json_array_clear(results);
    if (send_kind(call, items, CATALOG_TARGET, trial, outcomes, results, err) < 0)
        return error_result(err);
    return send_kind(call, items, CATALOG_CONFIG, trial, outcomes, results, err);
}

static void print_outcomes(const struct invocation *call, const json_t *results)
{
    for (size_t i = 0; i < json_array_size(results) && !call->quiet; i++) {
        const json_t *entry = json_array_get(results, i);
        const char *outcome = json_text_at(entry, "outcome");

        catalog_print_outcome(json_at(entry, "training_options") ? CATALOG_CONFIG : CATALOG_TARGET,
                              entry,
                              text_equal(outcome, "created")   ? "Created"
                              : text_equal(outcome, "changed") ? "Updated"
                                                               : "Kept");
    }
    if (call->dry_run)
        output_note("this was a dry run, and nothing was stored.");
}

int catalog_apply(struct invocation *call, const struct catalog_items *items, struct error *err)
{
    auto_json json_t *results = json_array(), *flags = spec_to_json(&call->spec);

    if (json_object_size(flags))
        return error_invalid(err, "a workload's flags do not apply to targets and configs. Change "
                                  "the file, or see: gpuslice config update --help");
    if (send_all(call, items, true, results, err) < 0)
        return error_result(err);
    if (!call->dry_run && send_all(call, items, false, results, err) < 0)
        return error_prefix(err, "stopped after %zu of %zu, and is safe to repeat: ",
                            json_array_size(results), items->count);
    if (!output_data(call->format, results))
        print_outcomes(call, results);
    return EXIT_DONE;
}
