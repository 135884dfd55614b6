/* Users' requests for new configs, and what admins make of them. A request is kept as it is shown.
 */
#include "base/clock.h"
#include "control/private.h"

#include <inttypes.h>

#define KIND "config_request"
#define MAX_PENDING_PER_USER 20
#define MAX_PENDING 1000
#define MAX_CLOSED 1000
#define MAX_CONFIG_KIB 32
#define MAX_TEXT_BYTES 2000

static struct word key_of(int64_t id)
{
    return word_format("%" PRId64, id);
}

static int compare_ids(const void *a, const void *b)
{
    int64_t lead = json_int_at(*(json_t *const *)a, "id") - json_int_at(*(json_t *const *)b, "id");

    return (lead > 0) - (lead < 0);
}

int control_load_config_requests(struct control *control, struct error *err)
{
    auto_json json_t *by_id = json_object();
    size_t count = 0;
    const char *key;
    json_t *request;

    control->config_requests = json_array();
    if (store_load_documents(control->store, KIND, by_id, err) < 0)
        return error_result(err);

    auto_free json_t **sorted = xcalloc(json_object_size(by_id) + 1, sizeof(json_t *));

    json_object_foreach(by_id, key, request)
        sorted[count++] = request;
    qsort(sorted, count, sizeof(json_t *), compare_ids);
    for (size_t i = 0; i < count; i++)
        json_array_append(control->config_requests, sorted[i]);
    return 0;
}

static bool is_pending(const json_t *request)
{
    return text_equal(json_text_at(request, "state"), "Pending");
}

static bool is_own(const struct caller *caller, const json_t *request)
{
    return text_equal(json_text_at(request, "user"), caller->name);
}

static int check_member(const json_t *value, bool is_config, struct error *err)
{
    if (json_is_null(value))
        return 0;
    if (is_config && (!json_is_object(value) ||
                      json_dumpb(value, NULL, 0, JSON_COMPACT) > MAX_CONFIG_KIB * 1024UL))
        return error_invalid(err, "expected an object of at most %d KiB.", MAX_CONFIG_KIB);
    if (!is_config && (!json_is_string(value) || json_string_length(value) > MAX_TEXT_BYTES))
        return error_invalid(err, "expected a text of at most %d bytes.", MAX_TEXT_BYTES);
    return 0;
}

/* A body may have `text_key` and perhaps "config", and nothing else. */
static int check_body(const json_t *body, const char *text_key, bool takes_config,
                      struct error *err)
{
    const char *key;
    json_t *value;

    if (!json_is_object(body))
        return error_invalid(err, "expected a JSON object.");
    json_object_foreach((json_t *)body, key, value) {
        bool is_config = takes_config && text_equal(key, "config");

        if (!is_config && !text_equal(key, text_key))
            return error_invalid(err, "unknown field \"%.100s\". There is only %s%s.", key,
                                 takes_config ? "config and " : "", text_key);
        if (check_member(value, is_config, err) < 0) {
            error_set_prefix(err, "%s: ", key);
            return error_blame(err, "%s", key);
        }
    }
    return 0;
}

/* By the checks that approving it will make. Gives the config without what the server adds. */
static int read_config(struct control *control, const json_t *document, json_t **ret_config,
                       json_t **ret_shown, struct error *err)
{
    struct catalog_change trial = {CATALOG_CONFIG, .document = document, .dry_run = true};

    if (!json_is_object(document) || !*json_text_at(document, "name")) {
        error_set(err, true, EINVAL, "a request needs a config with a name.");
        return error_blame(err, "config");
    }
    if (control_change_entry(control, &trial, ret_shown, err) == 0)
        return catalog_read(CATALOG_CONFIG, NULL, document, ret_config, err);
    if (err->code == EEXIST && text_equal(err->field, "name"))
        error_set(err, true, EEXIST,
                  "there is a config %s already. Use it, or choose another name.",
                  json_text_at(document, "name"));
    return error_blame(err, "config");
}

static int check_room(const struct control *control, const struct caller *caller, const char *name,
                      struct error *err)
{
    size_t n_pending = 0, n_own = 0, i;
    json_t *other;

    json_array_foreach(control->config_requests, i, other) {
        if (!is_pending(other))
            continue;
        if (text_equal(json_text_at(other, "name"), name))
            return error_refuse(err, EEXIST,
                                "%s has asked for a config %s already, in request %" PRId64 ".",
                                json_text_at(other, "user"), name, json_int_at(other, "id"));
        n_pending++;
        n_own += is_own(caller, other);
    }
    if (n_own >= MAX_PENDING_PER_USER)
        return error_refuse(err, EBUSY,
                            "%d of your requests are pending, which is the most. To take one back: "
                            "gpuslice config withdraw ID",
                            MAX_PENDING_PER_USER);
    if (n_pending >= MAX_PENDING)
        return error_refuse(err, EBUSY, "%d requests wait for an admin, which is the most.",
                            MAX_PENDING);
    return 0;
}

/* Only after a new one is stored: the latest always stays, so no id is used twice. */
static void forget_oldest(struct control *control)
{
    json_t *all = control->config_requests;
    size_t n_closed = 0;
    struct error ignored;

    for (size_t i = json_array_size(all); i-- > 0;) {
        const json_t *request = json_array_get(all, i);

        if (!is_pending(request) && ++n_closed > MAX_CLOSED &&
            store_save_document(control->store, KIND, key_of(json_int_at(request, "id")).text, NULL,
                                &ignored) == 0)
            json_array_remove(all, i);
    }
}

static json_t *with_warning(const json_t *request, const json_t *shown_config)
{
    json_t *result = json_copy((json_t *)request),
           *warning = json_at(shown_config, "warning_message");

    json_put(result, "warnings",
             json_is_string(warning) ? json_pack("[O]", warning) : json_array());
    return result;
}

int control_request_config(struct control *control, const struct caller *caller, const json_t *body,
                           json_t **ret_request, struct error *err)
{
    auto_json json_t *config = NULL, *shown = NULL;
    json_t *all = control->config_requests;

    if (check_body(body, "reason", true, err) < 0 ||
        read_config(control, json_at(body, "config"), &config, &shown, err) < 0)
        return error_result(err);

    auto_free char *name = presets_name(config);
    int64_t id = max_i64(0, json_int_at(json_array_get(all, json_array_size(all) - 1), "id")) + 1;
    auto_json json_t *request =
        json_pack("{sI ss so ss sO? sO ss sn sn sn}", "id", (json_int_t)id, "name", name, "user",
                  json_text(caller->name), "state", "Pending", "reason", json_at(body, "reason"),
                  "config", config, "created_at", clock_format(clock_wall_ms()).text, "closed_at",
                  "closed_by", "message");

    if (check_room(control, caller, name, err) < 0 ||
        store_save_document(control->store, KIND, key_of(id).text, request, err) < 0)
        return error_result(err);
    json_array_append(all, request);
    forget_oldest(control);
    *ret_request = with_warning(request, shown);
    return 0;
}

json_t *control_list_config_requests(const struct control *control, const struct caller *caller,
                                     bool pending_only)
{
    json_t *list = json_array(), *request;
    size_t i;

    json_array_foreach(control->config_requests, i, request)
        if ((caller->admin || is_own(caller, request)) && (!pending_only || is_pending(request)))
            json_array_append(list, request);
    return list;
}

/* By its id or, failing that, the latest that the caller may see for a config of that name. */
static int find(const struct control *control, const struct caller *caller, const char *reference,
                json_t **ret_request, struct error *err)
{
    json_t *found = NULL, *request;
    size_t i;

    json_array_foreach(control->config_requests, i, request) {
        bool visible = caller->admin || is_own(caller, request);

        if (text_equal(key_of(json_int_at(request, "id")).text, reference)) {
            *ret_request = request;
            return visible ? 0
                           : error_refuse(err, EACCES, "request %s is another user's.", reference);
        }
        if (visible && text_equal(json_text_at(request, "name"), reference))
            found = request;
    }
    if (!found)
        return error_refuse(err, ENOENT,
                            "there is no request \"%.300s\". See: gpuslice config requests",
                            reference);
    *ret_request = found;
    return 0;
}

int control_show_config_request(const struct control *control, const struct caller *caller,
                                const char *reference, json_t **ret_request, struct error *err)
{
    json_t *request = NULL;

    if (find(control, caller, reference, &request, err) < 0)
        return error_result(err);
    *ret_request = json_incref(request);
    return 0;
}

/* An admin may grant something else than was asked for, and under another name. */
static int amend(json_t *request, const json_t *changes, struct error *err)
{
    auto_json json_t *asked = json_deep_copy(json_at(request, "config")), *granted = NULL;
    auto_json json_t *name = json_pack("{sO* sO*}", "name", json_at(changes, "name"), "namespace",
                                       json_at(changes, "namespace"));

    json_object_update(asked, name);
    if (catalog_read(CATALOG_CONFIG, asked, changes, &granted, err) < 0)
        return error_result(err);
    if (!*json_text_at(granted, "name"))
        return error_invalid(err, "the config needs a name.");

    auto_free char *final_name = presets_name(granted);

    json_put(request, "name", json_text(final_name));
    json_put(request, "config", take_ptr(&granted));
    return 0;
}

/* The config and the closed request are stored together, or neither is. */
static int approve(struct control *control, json_t *closed, const json_t *changes,
                   json_t **ret_shown, struct error *err)
{
    struct word key = key_of(json_int_at(closed, "id"));

    if (json_object_size(changes) && amend(closed, changes, err) < 0)
        return error_result(err);

    struct catalog_change change = {CATALOG_CONFIG, .document = json_at(closed, "config"),
                                    .along = {KIND, key.text, closed}};

    return control_change_entry(control, &change, ret_shown, err);
}

int control_close_config_request(struct control *control, const struct caller *caller,
                                 const struct request_answer *answer, json_t **ret_request,
                                 struct error *err)
{
    static const char *const states[] = {"Approved", "Declined", "Withdrawn"};
    bool approves = answer->verdict == REQUEST_APPROVED;
    json_t *request = NULL;

    if (find(control, caller, answer->reference, &request, err) < 0 ||
        check_body(answer->body, "message", approves, err) < 0)
        return error_result(err);
    if (answer->verdict == REQUEST_WITHDRAWN && !is_own(caller, request))
        return error_refuse(err, EACCES, "only %s can withdraw it. You can decline it.",
                            json_text_at(request, "user"));
    if (!is_pending(request))
        return error_refuse(err, EBUSY, "request %" PRId64 " is %s already, by %s.",
                            json_int_at(request, "id"), json_text_at(request, "state"),
                            json_text_at(request, "closed_by"));

    auto_json json_t *closed = json_copy(request), *shown = NULL;

    json_put(closed, "state", json_string(states[answer->verdict]));
    json_put(closed, "closed_at", json_string(clock_format(clock_wall_ms()).text));
    json_put(closed, "closed_by", json_text(caller->name));
    json_put(closed, "message", json_text(json_string_value(json_at(answer->body, "message"))));
    if ((approves ? approve(control, closed, json_at(answer->body, "config"), &shown, err)
                  : store_save_document(control->store, KIND,
                                        key_of(json_int_at(closed, "id")).text, closed, err)) < 0)
        return error_result(err);
    json_object_update(request, closed);
    *ret_request = with_warning(request, shown);
    return 0;
}
