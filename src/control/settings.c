/* The server's settings, and the GPUs that it leaves alone. */
#include "control/private.h"

#define EXCLUDED "excluded_gpus"

static json_t *to_json(const struct settings *settings, json_t *excluded, bool with_secrets)
{
    json_t *document = settings_to_json(settings);

    settings_add_secrets(settings, with_secrets, document);
    json_put(document, EXCLUDED, json_copy(excluded));
    return document;
}

json_t *control_show_settings(const struct control *control, const struct caller *caller)
{
    return to_json(&control->settings, control->excluded_gpus, caller->admin);
}

const struct settings *control_settings(const struct control *control)
{
    return &control->settings;
}

int control_load_settings(struct control *control, struct error *err)
{
    auto_json json_t *document = NULL;

    control->settings = settings_default();
    control->excluded_gpus = json_object();
    if (store_load_settings(control->store, &document, err) < 0)
        return error_result(err);
    if (document && settings_read(&control->settings, document, EXCLUDED, err) < 0)
        return error_fail(err, EBADMSG, "the stored settings cannot be read: %s", err->message);
    json_object_update(control->excluded_gpus, json_at(document, EXCLUDED));
    scheduler_set_patience(control->scheduler, control->settings.queue_patience_ms);
    return 0;
}

static bool has_gpu(const struct cluster *cluster, const char *uuid)
{
    for (size_t i = 0; i < cluster->n_nodes; i++)
        if (node_gpu(&cluster->nodes[i], uuid))
            return true;
    return false;
}

static int change_excluded(const struct control *control, json_t *excluded, json_t *changes,
                           struct error *err)
{
    const char *uuid;
    json_t *value;

    if (changes && !json_is_object(changes))
        return error_invalid(err, EXCLUDED ": expected an object such as {\"GPU-...\": true}.");
    json_object_foreach(changes, uuid, value) {
        if (!json_is_boolean(value))
            return error_invalid(err, EXCLUDED ": expected true or false for each UUID.");
        if (json_is_false(value))
            json_object_del(excluded, uuid);
        else if (json_object_get(excluded, uuid) || has_gpu(&control->cluster, uuid))
            json_object_set(excluded, uuid, value);
        else
            return error_invalid(err, EXCLUDED ": there is no GPU %.64s.", uuid);
    }
    return 0;
}

int control_change_settings(struct control *control, const json_t *document, struct error *err)
{
    struct settings settings = control->settings;
    auto_json json_t *excluded = json_copy(control->excluded_gpus);

    if (settings_read(&settings, document, EXCLUDED, err) < 0 ||
        change_excluded(control, excluded, json_at(document, EXCLUDED), err) < 0)
        return error_result(err);

    auto_json json_t *stored = to_json(&settings, excluded, true);

    if (store_save_settings(control->store, stored, err) < 0)
        return error_result(err);
    control->settings = settings;
    scheduler_set_patience(control->scheduler, settings.queue_patience_ms);
    json_decref(control->excluded_gpus);
    control->excluded_gpus = take_ptr(&excluded);
    control->executor->calls->configure(control->executor, &settings);
    usage_sweep(control);
    control_mark_nodes(control);
    control_settle_soon(control);
    return 0;
}
