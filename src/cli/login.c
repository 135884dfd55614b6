/* `login` and `logout`: which server this user's commands go to. */
#include "base/file.h"
#include "cli/command.h"

#include <stdio.h>
#include <termios.h>
#include <unistd.h>

const struct option login_flags[] = {
    {0, "--token", NULL, "TOKEN", "others can see this; better type it when asked, or pipe it in",
     .key = "token"},
    {0, "--ca-file", NULL, "FILE",
     "the certificate that signed the server's, if the system lacks it", .key = "ca_file"},
    {0}};

static char *ask_for_token(void)
{
    struct termios modes, quiet;
    bool typed = tcgetattr(STDIN_FILENO, &modes) == 0;
    char *line = NULL;

    if (typed) {
        quiet = modes;
        quiet.c_lflag = (quiet.c_lflag & ~(tcflag_t)ECHO) | ECHONL;
        tcsetattr(STDIN_FILENO, TCSANOW, &quiet);
        fputs("Token: ", stderr);
    }
    if (getline(&line, &(size_t){0}, stdin) < 0)
        replace_string(&line, NULL);
    if (typed)
        tcsetattr(STDIN_FILENO, TCSANOW, &modes);
    return line;
}

static char *stated(const struct invocation *call, const char *key, const char *variable)
{
    const char *value = getenv(variable);

    return json_at(call->fields, key) ? json_to_bytes(json_at(call->fields, key))
                                      : xstrdup(value && *value ? value : NULL);
}

static int keep(const struct remote *remote, struct error *err)
{
    auto_free char *folder = home_personal_path(), *path = remote_login_path();
    auto_json json_t *login =
        json_pack("{ss ss so*}", "url", remote->url, "token", remote->token, "ca_file",
                  remote->ca_file ? json_bytes(remote->ca_file) : NULL);
    auto_free char *text = json_compact(login);

    if (!folder || !path)
        return error_fail(err, ENOENT, "this account has no home folder to keep the token in.");

    int result = file_make_folders(folder, 0700);

    if (result < 0 || (result = file_replace(AT_FDCWD, path, text, strlen(text))) < 0)
        return error_sys(err, -result, "cannot write %.800s", path);
    return 0;
}

int command_login(struct invocation *call, struct error *err)
{
    auto_free char *typed_ca_file = stated(call, "ca_file", REMOTE_CA_FILE_ENV);
    auto_free char *ca_file = typed_ca_file ? realpath(typed_ca_file, NULL) : NULL;
    auto_json json_t *server = NULL;

    if (typed_ca_file && !ca_file)
        return error_invalid(err, "--ca-file %.800s: %s.", typed_ca_file, strerror(errno));

    auto_free char *token = stated(call, "token", REMOTE_TOKEN_ENV) ?: ask_for_token();

    if (remote_new(call->words.items[0], token, ca_file, &call->client.remote, err) < 0)
        return error_result(err);

    const struct remote *remote = call->client.remote;

    if (!remote->token || !*remote->token)
        return error_invalid(err,
                             "that needs a token, from `gpuslice token create` on the server.");
    if (client_call(&call->client, "GET", "server", NULL, &server, err) < 0 ||
        keep(remote, err) < 0)
        return error_result(err);

    const char *other = getenv(REMOTE_URL_ENV);

    if (other && *other && !text_equal(other, remote->url))
        output_note("warning: " REMOTE_URL_ENV " is set, and goes before this.");
    json_put(server, "url", json_string(remote->url));
    if (!output_data(call->format, server))
        output_line("Your commands go to %s, as %s%s. To undo that: gpuslice logout", remote->url,
                    json_text_at(server, "caller.user"),
                    json_flag_at(server, "caller.admin") ? " (an admin)" : "");
    return EXIT_DONE;
}

int command_logout(struct invocation *call, struct error *err)
{
    auto_free char *path = remote_login_path();
    bool was_in = path && unlink(path) == 0;

    (void)call;
    if (path && !was_in && errno != ENOENT)
        return error_sys(err, errno, "cannot remove %.800s", path);
    output_line(was_in ? "Your commands go to this machine's server again. The token stays good "
                         "until it is deleted there."
                       : "You were not logged in.");
    return EXIT_DONE;
}
