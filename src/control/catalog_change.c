/* Creating, changing and replacing targets and configs. */
#include "base/clock.h"
#include "control/private.h"

static json_t *stored_like(const struct control *control, enum catalog_kind kind,
                           const json_t *entry)
{
    auto_free char *key = catalog_key(entry);

    return json_object_get(control->catalog[kind], key);
}

/* Gives it what the server states. Until it is saved, it seems no newer than the old one. */
static int stamp(const struct control *control, enum catalog_kind kind, const json_t *old,
                 json_t *entry, struct error *err)
{
    struct word id = word_format("%s-%s", catalog_kind_name(kind), word_random_hex(20).text);
    struct word now = clock_format(clock_wall_ms());

    if (!old && json_object_size(control->catalog[kind]) >= CATALOG_MAX_ENTRIES)
        return error_refuse(err, ERANGE, "there are %d %ss, which is the most. Delete some.",
                            CATALOG_MAX_ENTRIES, catalog_kind_name(kind));
    json_put(entry, "id", json_string(old ? json_text_at(old, "id") : id.text));
    json_put(entry, "created_at", json_string(old ? json_text_at(old, "created_at") : now.text));
    json_put(entry, "updated_at", json_string(old ? json_text_at(old, "updated_at") : now.text));
    if (!json_is_string(json_at(entry, "name")))
        json_put(entry, "name", json_string(id.text));
    return 0;
}

/* Writing out a default changes nothing, so what was printed can be applied again. */
static bool says_the_same(enum catalog_kind kind, const json_t *a, const json_t *b)
{
    auto_json json_t *of_a = kind == CATALOG_TARGET ? target_show(a) : config_show(a, NULL);
    auto_json json_t *of_b = kind == CATALOG_TARGET ? target_show(b) : config_show(b, NULL);

    return json_equal(of_a, of_b);
}

/* A target that is written out within a config is made with it, or must agree with the one that
 * there is. */
static int read_inner_target(const struct control *control, const json_t *document,
                             json_t **ret_target, struct error *err)
{
    auto_json json_t *name =
        json_pack("{sO* ss}", "name", json_at(document, "name"), "namespace",
                  *json_text_at(document, "namespace") ? json_text_at(document, "namespace")
                                                       : CATALOG_DEFAULT_NAMESPACE);
    const json_t *old = stored_like(control, CATALOG_TARGET, name);
    auto_json json_t *target = NULL;

    if (catalog_read(CATALOG_TARGET, old, document, &target, err) < 0 ||
        stamp(control, CATALOG_TARGET, old, target, err) < 0)
        return error_result(err);
    if (old && !says_the_same(CATALOG_TARGET, old, target))
        return error_refuse(err, EEXIST,
                            "%s exists, and differs from this. Give its name alone, or update it.",
                            json_text_at(old, "name"));
    *ret_target = json_incref(old ? (json_t *)old : target);
    return 0;
}

/* Leaves the target's key in the config. A bare name is looked for in its own namespace first. */
static int resolve_target(const struct control *control, json_t *config, json_t **ret_target,
                          struct error *err)
{
    const json_t *given = json_at(config, "target");
    auto_free char *nearby =
        xasprintf("%s/%s", json_text_at(config, "namespace"), json_text_at(config, "target"));
    const json_t *found = json_object_get(control->catalog[CATALOG_TARGET], nearby);
    int result = 0;

    if (!given)
        return 0;
    if (json_is_object(given))
        result = read_inner_target(control, given, ret_target, err);
    else if (!found)
        result = control_find_entry(control, CATALOG_TARGET, json_string_value(given), &found, err);
    if (result < 0) {
        err->code = err->code == ENOENT ? ERANGE : err->code;
        error_set_prefix(err, "target: ");
        return error_blame(err, "target");
    }
    if (found)
        *ret_target = json_incref((json_t *)found);

    auto_free char *key = catalog_key(*ret_target);

    json_put(config, "target", json_string(key));
    return 0;
}

static int read_entry(const struct control *control, const struct catalog_change *change,
                      json_t **ret_entry, struct error *err)
{
    const json_t *old = NULL;

    if (!change->name)
        return catalog_read(change->kind, NULL, change->document, ret_entry, err);
    if (!change->replaces) {
        if (control_find_entry(control, change->kind, change->name, &old, err) < 0)
            return error_result(err);
        return catalog_read(change->kind, old, change->document, ret_entry, err);
    }

    /* A change to an entry that has nothing but its name, which is checked like any other. */
    auto_free char *namespace = xstrndup(change->name, strcspn(change->name, "/"));
    auto_json json_t *bare =
        json_pack("{so so}", "name", json_text(text_after(change->name + strlen(namespace), "/")),
                  "namespace", json_text(namespace));
    auto_json json_t *named = json_copy((json_t *)change->document);

    json_object_update_missing(named, bare);
    return catalog_read(change->kind, bare, named, ret_entry, err);
}

static int save_one(struct control *control, enum catalog_kind kind, const json_t *entry,
                    struct error *err)
{
    auto_free char *key = catalog_key(entry);

    return store_save_document(control->store, catalog_kind_name(kind), key, entry, err);
}

static void keep(struct control *control, enum catalog_kind kind, json_t *entry)
{
    auto_free char *key = catalog_key(entry);

    json_object_set(control->catalog[kind], key, entry);
}

/* `new_target` may be NULL. */
static int save(struct control *control, const struct catalog_change *change, json_t *entry,
                json_t *new_target, struct error *err)
{
    enum catalog_kind kind = change->kind;
    int result = store_begin(control->store, err);

    if (result == 0 && new_target)
        result = save_one(control, CATALOG_TARGET, new_target, err);
    if (result == 0)
        result = save_one(control, kind, entry, err);
    if (result == 0 && change->along.kind)
        result = store_save_document(control->store, change->along.kind, change->along.name,
                                     change->along.document, err);
    if (store_end(control->store, result, err) < 0)
        return error_result(err);
    if (new_target)
        keep(control, CATALOG_TARGET, new_target);
    keep(control, kind, entry);
    return 0;
}

static json_t *show_result(const struct control *control, const json_t *config,
                           const json_t *target)
{
    json_t *shown = config_show(config, target);
    const json_t *options = json_at(shown, "training_options");
    auto_buf struct buf warnings = {0};

    control_judge_config(control, shown);
    if (!json_flag_at(shown, "runnable"))
        buf_printf(&warnings, "It cannot run here: %s", json_text_at(shown, "reason"));
    for (size_t i = 0; json_flag_at(shown, "runnable") && i < json_array_size(options); i++) {
        const json_t *option = json_array_get(options, i);

        if (!json_flag_at(option, "runnable"))
            buf_printf(&warnings, "%s%s cannot run here: %s", warnings.length ? " " : "",
                       config_option_name(option).text, json_text_at(option, "reason"));
    }
    config_add_warnings(config, &warnings);
    json_put(shown, "warning_message", json_text(warnings.data));
    return shown;
}

int control_change_entry(struct control *control, struct catalog_change *change, json_t **ret_entry,
                         struct error *err)
{
    enum catalog_kind kind = change->kind;
    auto_json json_t *entry = NULL, *target = NULL;

    if (read_entry(control, change, &entry, err) < 0)
        return error_result(err);

    const json_t *old = stored_like(control, kind, entry);

    if (old && !change->name) {
        error_set(err, true, EEXIST, "there is a %s %s already. See: gpuslice %s update --help",
                  catalog_kind_name(kind), json_text_at(old, "name"), catalog_kind_name(kind));
        return error_blame(err, "name");
    }
    if (stamp(control, kind, old, entry, err) < 0 ||
        resolve_target(control, entry, &target, err) < 0)
        return error_result(err);
    change->created = !old;
    change->changed =
        !(old && change->replaces ? says_the_same(kind, old, entry) : json_equal(old, entry));
    if (old && change->changed)
        json_put(entry, "updated_at", json_string(clock_format(clock_wall_ms()).text));

    bool target_is_new = target && !stored_like(control, CATALOG_TARGET, target);

    if (change->changed && !change->dry_run &&
        save(control, change, entry, target_is_new ? target : NULL, err) < 0)
        return error_result(err);
    *ret_entry = kind == CATALOG_TARGET ? target_show(entry) : show_result(control, entry, target);
    return 0;
}
