/* Keeping targets and configs. A job copies what it needs, so no change here reaches one. */
#include "base/clock.h"
#include "control/private.h"
#include "sched/sched.h"

#define MAX_LISTED_NAMES_BYTES 600

int control_load_catalog(struct control *control, struct error *err)
{
    for (enum catalog_kind kind = 0; kind < N_CATALOG_KINDS; kind++) {
        control->catalog[kind] = json_object();
        if (store_load_documents(control->store, catalog_kind_name(kind), control->catalog[kind],
                                 err) < 0)
            return error_result(err);
    }
    return 0;
}

static const char *short_name(const char *key)
{
    return text_after(key, CATALOG_DEFAULT_NAMESPACE "/") ?: key;
}

static void list_name(struct buf *names, const char *key)
{
    if (names->length + strlen(key) < MAX_LISTED_NAMES_BYTES &&
        !text_ends_with(buf_text(names), "..."))
        buf_join(names, ", ", short_name(key));
    else if (!text_ends_with(buf_text(names), "..."))
        buf_join(names, ", ", "...");
}

int control_find_entry(const struct control *control, enum catalog_kind kind, const char *reference,
                       const json_t **ret_entry, struct error *err)
{
    auto_free char *in_default = xasprintf(CATALOG_DEFAULT_NAMESPACE "/%s", reference);
    json_t *all = control->catalog[kind], *entry;
    const json_t *found = json_object_get(all, reference) ?: json_object_get(all, in_default);
    const char *noun = catalog_kind_name(kind), *key;
    struct suggestion suggestion = {.typed = short_name(reference)};
    auto_buf struct buf namesakes = {0};
    size_t n_found = found != NULL;

    json_t *others = found ? NULL : all;

    json_object_foreach(others, key, entry) {
        suggestion_offer(&suggestion, short_name(key));
        if (text_equal(json_text_at(entry, "name"), reference)) {
            list_name(&namesakes, key);
            found = entry;
            n_found++;
        }
    }
    if (n_found > 1)
        return error_invalid(err, "several namespaces have a %s of that name: %s.", noun,
                             namesakes.data);
    if (!found && suggestion.best)
        return error_refuse(err, ENOENT, "there is no %s %.320s. Did you mean %s?", noun,
                            suggestion.typed, suggestion.best);
    if (!found)
        return error_refuse(err, ENOENT, "there is no %s %.320s. See: gpuslice %s list", noun,
                            suggestion.typed, noun);
    *ret_entry = found;
    return 0;
}

const json_t *control_target_of(const struct control *control, const json_t *config)
{
    return json_object_get(control->catalog[CATALOG_TARGET], json_text_at(config, "target"));
}

static int check_target(const json_t *target, struct error *err)
{
    if (json_is_false(json_at(target, "enabled")))
        return error_refuse(err, ERANGE, "the target %s is disabled.",
                            json_text_at(target, "name"));
    return 0;
}

int control_config_to_spec(const struct control *control, const json_t *config,
                           const char *training_type, const char *finetuning_type,
                           struct spec *spec, struct error *err)
{
    const json_t *option = NULL;

    if (check_target(control_target_of(control, config), err) < 0 ||
        config_find_option(config, training_type, finetuning_type, &option, err) < 0)
        return error_result(err);
    return config_to_spec(config, option, spec, err);
}

/* A refusal, without what is meant for a submitter: a config's user can try nothing else. */
static json_t *reason_of(const char *refusal)
{
    static const char verdict[] = " can never run here";
    auto_free char *text = xstrdup(refusal);
    char *advice = strstr(text, " Try --"), *middle = strstr(text, verdict);

    if (advice)
        *advice = '\0';
    if (!middle)
        return json_text(text);
    return json_textf("%.*s%s", (int)(middle - text), text, middle + strlen(verdict));
}

static bool judge(const struct control *control, const json_t *config, const json_t *option,
                  json_t *verdict)
{
    auto_spec struct spec spec = spec_empty();
    struct error why;
    bool runnable = check_target(json_at(config, "target"), &why) == 0 &&
                    config_to_spec(config, option, &spec, &why) == 0 &&
                    sched_admit(&control->cluster, &spec.resources, &why) == 0 &&
                    sched_check_allowed(&control->cluster, &spec.resources, &why) == 0;

    json_put(verdict, "runnable", json_boolean(runnable));
    json_put(verdict, "reason", runnable ? json_null() : reason_of(why.message));
    return runnable;
}

void control_judge_config(const struct control *control, json_t *shown)
{
    const json_t *options = json_at(shown, "training_options");
    bool any = false;

    if (!json_array_size(options)) {
        judge(control, shown, NULL, shown);
        return;
    }
    for (size_t i = 0; i < json_array_size(options); i++)
        any |= judge(control, shown, json_array_get(options, i), json_array_get(options, i));
    json_put(shown, "runnable", json_boolean(any));
    json_put(shown, "reason",
             any ? json_null() : json_incref(json_at(json_array_get(options, 0), "reason")));
}

static json_t *show(const struct control *control, enum catalog_kind kind, const json_t *entry)
{
    return kind == CATALOG_TARGET ? target_show(entry)
                                  : config_show(entry, control_target_of(control, entry));
}

json_t *control_list_entries(const struct control *control, enum catalog_kind kind)
{
    json_t *list = json_array(), *entry;
    const char *key;

    json_object_foreach(control->catalog[kind], key, entry)
        json_array_append_new(list, show(control, kind, entry));
    return list;
}

int control_show_entry(const struct control *control, enum catalog_kind kind, const char *reference,
                       json_t **ret_entry, struct error *err)
{
    const json_t *entry = NULL;

    if (control_find_entry(control, kind, reference, &entry, err) < 0)
        return error_result(err);
    *ret_entry = show(control, kind, entry);
    if (kind == CATALOG_CONFIG)
        control_judge_config(control, *ret_entry);
    return 0;
}

int control_delete_entry(struct control *control, enum catalog_kind kind, const char *reference,
                         json_t **ret_receipt, struct error *err)
{
    auto_buf struct buf users = {0};
    const json_t *entry = NULL;
    const char *config_key;
    json_t *config;

    if (control_find_entry(control, kind, reference, &entry, err) < 0 ||
        presets_check_deletion(control, entry, err) < 0)
        return error_result(err);

    auto_free char *key = catalog_key(entry);

    json_object_foreach(control->catalog[CATALOG_CONFIG], config_key, config)
        if (control_target_of(control, config) == entry)
            list_name(&users, config_key);
    if (users.length)
        return error_refuse(err, EBUSY,
                            "the target %s is in use by the configs %s. Delete them first, or "
                            "disable the target.",
                            short_name(key), users.data);
    if (store_save_document(control->store, catalog_kind_name(kind), key, NULL, err) < 0)
        return error_result(err);
    *ret_receipt =
        json_pack("{ss ss so}", "id", json_text_at(entry, "id"), "deleted_at",
                  clock_format(clock_wall_ms()).text, "message",
                  json_textf("Deleted the %s %s.", catalog_kind_name(kind), short_name(key)));
    json_object_del(control->catalog[kind], key);
    return 0;
}
