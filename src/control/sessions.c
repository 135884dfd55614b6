/* Signing in to the dashboard. A code is good once and briefly, and is kept only in memory. The
 * session that it gives is a token, which ends no later than the token that asked for the code. */
#include "base/clock.h"
#include "control/digest.h"
#include "control/private.h"

#define CODE_LIFE_MS (5 * 60 * 1000LL)
#define SESSION_LIFE_MS (7 * 24 * 60 * 60 * 1000LL)

/* Beyond these, a user's oldest goes. */
#define MAX_CODES_EACH 20
#define MAX_SESSIONS_EACH 20

#define MAX_ENVIRONMENT_BYTES 65536
#define PORT_KIND "dashboard"

int control_load_sessions(struct control *control, struct error *err)
{
    auto_json json_t *documents = json_object();
    int result = store_load_documents(control->store, PORT_KIND, documents, err);

    control->codes = json_object();
    control->dashboard_port = json_int_at(documents, "address.port");
    return result;
}

int64_t control_dashboard_port(const struct control *control)
{
    return control->dashboard_port;
}

int control_keep_dashboard_port(struct control *control, int port, struct error *err)
{
    auto_json json_t *address = json_pack("{si}", "port", port);

    if (port != control->dashboard_port &&
        store_save_document(control->store, PORT_KIND, "address", address, err) < 0)
        return error_result(err);
    control->dashboard_port = port;
    return 0;
}

bool control_has_sessions(const struct control *control)
{
    const char *id;
    json_t *token;

    json_object_foreach(control->tokens, id, token)
        if (json_flag_at(token, "session") && !token_has_expired(token))
            return true;
    return false;
}

/* The key of a code or session that has to go before the user gets another, or NULL. */
static const char *find_spare(json_t *all, const char *user, int most)
{
    const char *key, *oldest = NULL;
    int64_t oldest_ms = INT64_MAX;
    json_t *one;

    json_object_foreach(all, key, one) {
        if (!json_flag_at(one, "session"))
            continue;
        if (token_has_expired(one))
            return key;
        if (!text_equal(json_text_at(one, "user"), user))
            continue;
        most--;
        if (json_int_at(one, "created_ms") < oldest_ms) {
            oldest_ms = json_int_at(one, "created_ms");
            oldest = key;
        }
    }
    return most > 0 ? NULL : oldest;
}

static bool is_environment(const json_t *list)
{
    auto_strv struct strv variables = {0};

    return json_dumpb(list, NULL, 0, JSON_COMPACT) <= MAX_ENVIRONMENT_BYTES &&
           json_to_strv(list, &variables);
}

int control_create_code(struct control *control, const struct caller *caller,
                        const json_t *document, int64_t account, json_t **ret_code,
                        struct error *err)
{
    const json_t *life = json_at(document, "expires");
    json_t *environment = json_at(document, "environment");
    int64_t life_ms = CODE_LIFE_MS, now_ms = clock_wall_ms();
    struct word code = word_random_hex(32);

    if (life && (!json_is_string(life) ||
                 quantity_parse_duration(json_string_value(life), &life_ms, err) < 0 || !life_ms ||
                 life_ms > CODE_LIFE_MS))
        return error_invalid(err, "expires: expected a time of at most 5m, such as 30s.");
    if (environment && !is_environment(environment))
        return error_invalid(err, "environment: expected a list of NAME=VALUE, of at most 64 KiB.");
    if (caller->by_session)
        return error_refuse(err, EACCES, "a session cannot prolong itself. Run: gpuslice ui");
    if (token_check_user(control, caller->name, err) < 0)
        return error_result(err);
    for (const char *key; (key = find_spare(control->codes, caller->name, MAX_CODES_EACH));)
        json_object_del(control->codes, key);
    json_object_set_new(
        control->codes, digest_of(code.text, strlen(code.text)).text,
        json_pack("{so sb sb ss* so* so sI sI}", "user", json_text(caller->name), "admin",
                  caller->admin, "session", true, "parent",
                  caller->by_token ? caller->token_id : NULL, "inherit",
                  environment ? json_pack("{sO}", "environment", environment) : NULL, "account",
                  json_optional(account), "created_ms", (json_int_t)now_ms, "expires_ms",
                  (json_int_t)now_ms + life_ms));
    *ret_code =
        json_pack("{ss ss}", "code", code.text, "expires_at", clock_format(now_ms + life_ms).text);
    return 0;
}

int control_sign_in(struct control *control, const char *code, int64_t account,
                    json_t **ret_session, struct error *err)
{
    struct word key = digest_of(code, strlen(code));
    auto_json json_t *session = json_copy(json_object_get(control->codes, key.text));
    const json_t *parent = json_object_get(control->tokens, json_text_at(session, "parent"));
    int64_t expires_ms = clock_wall_ms() + SESSION_LIFE_MS;

    if (!session || token_has_expired(session) ||
        (json_at(session, "parent") && (!parent || token_has_expired(parent))))
        return error_refuse(err, EKEYREJECTED,
                            "that sign-in link has been used, or has expired. For a new one, run: "
                            "gpuslice ui");
    if (json_int_at(session, "account") != UNSET && json_int_at(session, "account") != account)
        return error_refuse(err, EKEYREJECTED,
                            "that sign-in link is for a browser that runs under its own account. "
                            "Use the one that `gpuslice ui` printed.");
    for (const char *id;
         (id = find_spare(control->tokens, json_text_at(session, "user"), MAX_SESSIONS_EACH));)
        if (token_remove(control, id, err) < 0)
            return error_result(err);
    if (json_int_at(parent, "expires_ms") != UNSET)
        expires_ms = min_i64(expires_ms, json_int_at(parent, "expires_ms"));
    json_put(session, "expires_ms", json_integer(expires_ms));
    json_put(session, "account", json_optional(account));
    json_put(session, "note", json_string("a session of the dashboard"));
    if (token_issue(control, session, ret_session, err) < 0)
        return error_result(err);
    json_object_del(control->codes, key.text);
    return 0;
}
