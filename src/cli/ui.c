/* `ui`: a link that signs in to the dashboard, and a browser to follow it. */
#include "base/process.h"
#include "cli/command.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/utsname.h>
#include <unistd.h>

const struct option ui_flags[] = {
    {0, "--no-browser", .help = "only print the link", .key = "no_browser"},
    {0, "--port", NULL, "PORT", "serve it on this port of 127.0.0.1 (default: the last one)",
     .key = "port"},
    {0}};

static int read_port(const struct invocation *call, json_t *body, struct error *err)
{
    int64_t port;

    if (!json_at(call->fields, "port"))
        return 0;
    if (call->client.remote)
        return error_invalid(err,
                             "--port is for this machine's server. The dashboard of %.300s is "
                             "at that address.",
                             call->client.remote->url);
    if (!text_to_count(json_text_at(call->fields, "port"), &port) || port < 1 || port > UINT16_MAX)
        return error_invalid(err, "--port: expected a number from 1 to 65535.");
    json_put(body, "port", json_integer(port));
    return 0;
}

/* So that a job from the browser finds the same Python as this shell. Others may hold secrets. */
static json_t *variables_for_jobs(void)
{
    static const char *const names[] = {"PATH",         "HOME",       "USER",
                                        "LOGNAME",      "LANG",       "VIRTUAL_ENV",
                                        "CONDA_PREFIX", "PYTHONPATH", "LD_LIBRARY_PATH",
                                        "CUDA_HOME",    "HF_HOME"};
    auto_strv struct strv variables = {0};

    for (size_t i = 0; i < ARRAY_LEN(names); i++)
        strv_setenv(&variables, names[i], getenv(names[i]));
    return json_from_strv(&variables);
}

static int get_link(struct client *client, json_t *body, json_t **ret_link, struct error *err)
{
    if (!client->remote)
        json_put(body, "environment", variables_for_jobs());
    if (client_call(client, "POST", "sign-in-links", body, ret_link, err) < 0)
        return error_result(err);
    if (client->remote)
        json_put(*ret_link, "origin", json_text(client->remote->url));
    json_put(*ret_link, "url",
             json_textf("%s/#signin=%s", json_text_at(*ret_link, "origin"),
                        json_text_at(*ret_link, "code")));
    return 0;
}

static bool is_set(const char *variable)
{
    const char *value = getenv(variable);

    return value && *value;
}

/* Without a desktop xdg-open would start a text browser, and over SSH a slow one. */
static const char *browser_line(void)
{
    if (is_set("BROWSER"))
        return "b=${BROWSER%%:*}; case $b in *%s*) b=${b%%\\%s*};; esac; "
               "[ -x \"$b\" ] && exec \"$b\" \"$1\"; exec $b \"$1\"";
    if (is_set("WSL_DISTRO_NAME"))
        return "wslview \"$1\" || exec explorer.exe \"$1\"";
    if ((is_set("DISPLAY") || is_set("WAYLAND_DISPLAY")) && !is_set("SSH_CONNECTION"))
        return "exec xdg-open \"$1\"";
    return NULL;
}

/* Every account can read a browser's arguments, so it gets a link that serves no other. */
static int open_browser(struct client *client, const char *line, struct error *err)
{
    auto_json json_t *body = json_pack("{sb}", "own_account", true), *link = NULL;
    posix_spawn_file_actions_t files;
    posix_spawnattr_t attributes;

    if (get_link(client, body, &link, err) < 0)
        return error_result(err);
    posix_spawn_file_actions_init(&files);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        posix_spawn_file_actions_addopen(&files, fd, "/dev/null", O_RDWR, 0);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);

    int code = posix_spawn(
        NULL, "/bin/sh", &files, &attributes,
        (char *[]){"sh", "-c", (char *)line, "sh", (char *)json_text_at(link, "url"), NULL},
        environ);

    posix_spawn_file_actions_destroy(&files);
    posix_spawnattr_destroy(&attributes);
    return code ? error_sys(err, code, "cannot start a browser") : 0;
}

/* SSH_CONNECTION is "CLIENT PORT SERVER PORT", and so names an address that is known to work. */
static char *tunnel_line(const char *origin)
{
    auto_free char *connection = xstrdup(getenv("SSH_CONNECTION"));
    auto_free char *user = process_user_name(geteuid());
    const char *port = strrchr(origin, ':') ? strrchr(origin, ':') + 1 : "";
    char *words[4], *rest = connection;
    struct buf line = {0};
    struct utsname host;

    for (size_t i = 0; i < ARRAY_LEN(words); i++)
        words[i] = strsep(&rest, " ");
    uname(&host);

    auto_free char *target = xasprintf("%s@%s", user, words[3] ? words[2] : host.nodename);

    buf_printf(&line, "ssh -N -L %s:127.0.0.1:%s ", port, port);
    if (words[3] && !text_equal(words[3], "22"))
        buf_printf(&line, "-p %ld ", strtol(words[3], NULL, 10));
    text_add_shell_word(&line, target);
    return line.data;
}

static void print_link(const json_t *link, bool opens)
{
    output_line("%s This link signs you in, once, within 5 minutes:",
                opens ? "Opening the dashboard in your browser." : "The dashboard is ready.");
    output_line("%s", "");
    output_line("  %s", json_text_at(link, "url"));
    if (!*json_text_at(link, "ssh"))
        return;
    output_line("%s", "");
    output_line("If your browser is on another machine, first run this there:");
    output_line("%s", "");
    output_line("  %s", json_text_at(link, "ssh"));
}

int command_ui(struct invocation *call, struct error *err)
{
    auto_json json_t *body = json_object(), *link = NULL;
    const char *browser = json_flag_at(call->fields, "no_browser") ? NULL : browser_line();

    if (client_locate(&call->client, err) < 0 || read_port(call, body, err) < 0 ||
        get_link(&call->client, body, &link, err) < 0)
        return error_result(err);

    auto_free char *tunnel = call->client.remote ? NULL : tunnel_line(json_text_at(link, "origin"));

    json_put(link, "ssh", json_text(tunnel));
    if (!output_data(call->format, link))
        print_link(link, browser);
    return browser ? open_browser(&call->client, browser, err) : EXIT_DONE;
}
