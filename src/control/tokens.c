/* The tokens by which users and jobs are known where the kernel cannot say who calls.
 *
 * A user's is "gps_", its id and its secret, and only its SHA-256 is kept. A job's is its
 * workload's id and a secret, and is good for as long as its attempt runs. */
#include "base/clock.h"
#include "base/process.h"
#include "control/digest.h"
#include "control/private.h"

#include <ctype.h>
#include <inttypes.h>
#include <pwd.h>
#include <stdio.h>
#include <unistd.h>

#define PREFIX "gps_"
#define ID_LENGTH 8
#define MAX_TOKENS_EACH 100
#define MAX_NOTE_BYTES 200
#define MAX_USER_BYTES 64

/* Above any that accounts and containers are given. */
#define FIRST_GUEST_UID 4000000000U

char *token_new_for_job(int64_t id)
{
    return xasprintf("%" PRId64 ".%s", id, word_random_hex(32).text);
}

int control_load_tokens(struct control *control, struct error *err)
{
    control->tokens = json_object();
    control->guests = json_object();
    if (store_load_documents(control->store, "token", control->tokens, err) < 0)
        return error_result(err);
    return store_load_documents(control->store, "guest", control->guests, err);
}

/* On a system server a user is an account. On a personal one every job is the owner's, and other
 * users are only told apart, by numbers of our own. */
static int find_user(struct control *control, const char *name, bool may_add,
                     struct caller *ret_user, struct error *err)
{
    auto_free char *owner = process_user_name(geteuid());
    const struct passwd *account = control->shared ? getpwnam(name) : NULL;

    if (control->shared && !account)
        return error_invalid(
            err, "there is no account %.100s on this machine, for its jobs to run as.", name);
    if (account || text_equal(name, owner)) {
        *ret_user = (struct caller){.uid = account ? account->pw_uid : geteuid(),
                                    .gid = account ? account->pw_gid : getegid()};
        return 0;
    }

    auto_json json_t *guest = json_incref(json_object_get(control->guests, name));

    if (!guest && !may_add)
        return error_invalid(err, "there is no user %.100s.", name);
    if (!guest) {
        guest = json_pack("{sI}", "uid",
                          (json_int_t)(FIRST_GUEST_UID + json_object_size(control->guests)));
        if (store_save_document(control->store, "guest", name, guest, err) < 0)
            return error_result(err);
        json_object_set(control->guests, name, guest);
    }
    *ret_user = (struct caller){.uid = (uid_t)json_int_at(guest, "uid"), .gid = getegid()};
    return 0;
}

int token_check_user(struct control *control, const char *name, struct error *err)
{
    return find_user(control, name, false, &(struct caller){0}, err);
}

bool token_has_expired(const json_t *token)
{
    return json_int_at(token, "expires_ms") != UNSET &&
           json_int_at(token, "expires_ms") <= clock_wall_ms();
}

static int identify_job(const struct control *control, const char *text, struct caller *ret_caller,
                        struct error *err)
{
    const struct live *live = live_find(control, strtoll(text, NULL, 10));
    const struct workload *workload = live ? live->workload : NULL;

    if (!workload || !workload_is_placed(workload) || !workload->token ||
        !text_same_secret(workload->token, text))
        return error_refuse(err, EKEYREJECTED, "that is not the token of a job that still runs.");
    *ret_caller = (struct caller){.name = xstrdup(workload->owner),
                                  .uid = workload->uid,
                                  .gid = workload->gid,
                                  .by_token = true,
                                  .job_id = workload->id,
                                  .run_id = workload->task.root_id ?: workload->id};
    return 0;
}

int control_identify(struct control *control, const char *text, int64_t account,
                     struct caller *ret_caller, struct error *err)
{
    const char *rest = text_after(text, PREFIX);
    const json_t *token =
        rest ? json_object_get(control->tokens, word_format("%.*s", ID_LENGTH, rest).text) : NULL;

    if (isdigit((unsigned char)*text))
        return identify_job(control, text, ret_caller, err);
    if (!token ||
        !text_same_secret(json_text_at(token, "sha256"), digest_of(text, strlen(text)).text))
        return error_refuse(err, EKEYREJECTED,
                            "that token is unknown, or has been revoked. Get one with `gpuslice "
                            "token create` on the server's machine, or from an admin.");
    if (token_has_expired(token))
        return error_refuse(err, EKEYREJECTED, "that token expired at %s.",
                            clock_format(json_int_at(token, "expires_ms")).text);
    /* While the server was down, another account could have taken its port and been sent this. */
    if (json_int_at(token, "account") != UNSET && json_int_at(token, "account") != account)
        return error_refuse(err, EKEYREJECTED,
                            "that session serves only the account that signed in, on the "
                            "dashboard's port. Run: gpuslice ui");
    if (find_user(control, json_text_at(token, "user"), false, ret_caller, err) < 0)
        return error_refuse(err, EKEYREJECTED, "%s", err->message);
    ret_caller->name = xstrdup(json_text_at(token, "user"));
    ret_caller->admin = json_flag_at(token, "admin");
    ret_caller->by_token = true;
    ret_caller->inherit = json_at(token, "inherit");
    ret_caller->by_session = json_flag_at(token, "session");
    snprintf(ret_caller->token_id, sizeof(ret_caller->token_id), "%.*s", ID_LENGTH, rest);
    return 0;
}

static json_t *show(const char *id, const json_t *token)
{
    int64_t expires_ms = json_int_at(token, "expires_ms");

    return json_pack(
        "{ss ss sb ss ss so sb sb}", "id", id, "user", json_text_at(token, "user"), "admin",
        json_flag_at(token, "admin"), "note", json_text_at(token, "note"), "created_at",
        clock_format(json_int_at(token, "created_ms")).text, "expires_at",
        expires_ms == UNSET ? json_null() : json_string(clock_format(expires_ms).text), "expired",
        token_has_expired(token), "session", json_flag_at(token, "session"));
}

static json_t *list_of(const struct control *control, const char *user)
{
    json_t *list = json_array(), *token;
    const char *id;

    json_object_foreach(control->tokens, id, token)
        if (!user || text_equal(json_text_at(token, "user"), user))
            json_array_append_new(list, show(id, token));
    return list;
}

json_t *control_list_tokens(const struct control *control, const struct caller *caller)
{
    return list_of(control, caller->admin ? NULL : caller->name);
}

static int read_life(const json_t *value, int64_t *ret_expires_ms, struct error *err)
{
    int64_t life_ms = 0;

    *ret_expires_ms = UNSET;
    if (!value || json_is_null(value) || text_equal(json_string_value(value), "never"))
        return 0;
    if (!json_is_string(value) ||
        quantity_parse_duration(json_string_value(value), &life_ms, err) < 0 || !life_ms)
        return error_invalid(err, "expires: expected a time such as 30d or 12h, or never.");
    *ret_expires_ms = clock_wall_ms() + life_ms;
    return 0;
}

static int check_request(const json_t *document, struct error *err)
{
    const json_t *user = json_at(document, "user"), *admin = json_at(document, "admin"),
                 *note = json_at(document, "note");
    const char *name = json_text_at(document, "user");
    size_t length = strlen(name);

    if (!json_is_object(document) ||
        json_object_size(document) !=
            (size_t) !!user + !!admin + !!note + !!json_at(document, "expires"))
        return error_invalid(err, "a token has the fields user, admin, expires and note.");
    if (user && (!length || length > MAX_USER_BYTES || *name == '-' ||
                 strspn(name, TEXT_ALPHANUMERIC "._-@") != length))
        return error_invalid(err, "user: a name has 1 to %d letters, digits and any of \"._-@\".",
                             MAX_USER_BYTES);
    if (admin && !json_is_boolean(admin))
        return error_invalid(err, "admin: expected true or false.");
    if (note && (!json_is_string(note) || json_string_length(note) > MAX_NOTE_BYTES))
        return error_invalid(err, "note: expected a text of at most %d bytes.", MAX_NOTE_BYTES);
    return 0;
}

static int check_rights(const struct control *control, const struct caller *caller,
                        const char *user, bool admin, struct error *err)
{
    auto_json json_t *theirs = list_of(control, user);
    int count = 0;

    for (size_t i = 0; i < json_array_size(theirs); i++)
        count += !json_flag_at(json_array_get(theirs, i), "session");
    if (!caller->admin && (admin || !text_equal(user, caller->name)))
        return error_refuse(err, EACCES,
                            "only an admin may make a token for another user, or for an admin.");
    /* Or none would ever expire, or stay revoked. */
    if (!caller->admin && caller->by_token)
        return error_refuse(
            err, EACCES,
            "a token cannot make another. Ask an admin, or run this on the server's machine.");
    if (count >= MAX_TOKENS_EACH)
        return error_refuse(err, EBUSY, "%s has %d tokens, which is the most. Delete some.", user,
                            MAX_TOKENS_EACH);
    return 0;
}

int token_issue(struct control *control, json_t *token, json_t **ret_shown, struct error *err)
{
    struct word id;

    do
        id = word_random_hex(ID_LENGTH);
    while (json_object_get(control->tokens, id.text));

    struct word text = word_format(PREFIX "%s%s", id.text, word_random_hex(40).text);

    json_put(token, "sha256", json_string(digest_of(text.text, strlen(text.text)).text));
    json_put(token, "created_ms", json_integer(clock_wall_ms()));
    if (store_save_document(control->store, "token", id.text, token, err) < 0)
        return error_result(err);
    json_object_set(control->tokens, id.text, token);
    *ret_shown = show(id.text, token);
    json_put(*ret_shown, "token", json_string(text.text));
    return 0;
}

int control_create_token(struct control *control, const struct caller *caller,
                         const json_t *document, json_t **ret_token, struct error *err)
{
    const char *user = json_at(document, "user") ? json_text_at(document, "user") : caller->name;
    bool admin = json_flag_at(document, "admin");
    struct caller account;
    int64_t expires_ms;

    if (check_request(document, err) < 0 ||
        read_life(json_at(document, "expires"), &expires_ms, err) < 0 ||
        check_rights(control, caller, user, admin, err) < 0 ||
        find_user(control, user, true, &account, err) < 0)
        return error_result(err);

    auto_json json_t *token =
        json_pack("{so sb ss so}", "user", json_text(user), "admin", admin, "note",
                  json_text_at(document, "note"), "expires_ms", json_optional(expires_ms));

    return token_issue(control, token, ret_token, err);
}

static int forget(struct control *control, const char *id, struct error *err)
{
    if (store_save_document(control->store, "token", id, NULL, err) < 0)
        return error_result(err);
    json_object_del(control->tokens, id);
    return 0;
}

int token_remove(struct control *control, const char *id, struct error *err)
{
    struct word own = word_format("%s", id); /* it may be the key that is about to be freed */
    const char *other_id;
    json_t *other;
    void *next;

    json_object_foreach_safe(control->tokens, next, other_id, other)
    {
        if (!text_equal(json_text_at(other, "parent"), own.text))
            continue;
        if (forget(control, other_id, err) < 0)
            return error_result(err);
    }
    return forget(control, own.text, err);
}

int control_delete_token(struct control *control, const struct caller *caller, const char *id,
                         struct error *err)
{
    const json_t *token = json_object_get(control->tokens, id);

    if (!token || (!caller->admin && !text_equal(json_text_at(token, "user"), caller->name)))
        return error_refuse(err, ENOENT,
                            "you have no token with the id %.8s. See: gpuslice token list", id);
    return token_remove(control, id, err);
}
