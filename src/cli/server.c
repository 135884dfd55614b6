/* `server run`, `server start`, `server status` and `server stop`. */
#include "base/clock.h"
#include "base/process_tree.h"
#include "cli/command.h"

#include <inttypes.h>
#include <unistd.h>

#define STOP_PATIENCE_MS 30000

const struct option server_run_flags[] = {
    {0, "--listen", NULL, "ADDR:PORT", "also serve those who have a token, over TCP",
     .key = "listen"},
    {0, "--tls-cert", NULL, "FILE", "its certificate, with the chain, in PEM form",
     .key = "tls_cert"},
    {0, "--tls-key", NULL, "FILE", "the key of that", .key = "tls_key"},
    {0, "--no-tls", .help = "listen beyond loopback without TLS, behind a proxy that has it",
     .key = "no_tls"},
    {0, "--kubeconfig", NULL, "FILE", "run the jobs on the Kubernetes cluster that it names",
     .key = "kubeconfig"},
    {0, "--context", NULL, "NAME", "of that file (default: its current one)", .key = "context"},
    {0, "--in-cluster", .help = "the same from a pod, with its service account",
     .key = "in_cluster"},
    {0, "--namespace", NULL, "NAME", "for the jobs' pods (default: the context's)",
     .key = "namespace"},
    {0, "--image", NULL, "IMAGE", "of gpuslice, for fractions and measuring, and as jobs' default",
     .key = "image"},
    {0, "--cluster-settings", NULL, "FILE", "a pod template, namespaces, autoscaled pools and more",
     .key = "cluster_settings"},
    {0}};

/* The server leaves its working folder before it reads these. */
static char *full_path(const json_t *fields, const char *key)
{
    auto_free char *path = json_to_bytes(json_at(fields, key)),
                   *here = path && *path != '/' ? getcwd(NULL, 0) : NULL;

    return here ? xasprintf("%s/%s", here, path) : take_ptr(&path);
}

static int check_cluster_flags(const json_t *fields, struct error *err)
{
    if (json_at(fields, "kubeconfig") && json_at(fields, "in_cluster"))
        return error_invalid(err, "--in-cluster contradicts --kubeconfig.");
    if (json_at(fields, "context") && !json_at(fields, "kubeconfig"))
        return error_invalid(err, "--context needs --kubeconfig.");
    if (!json_at(fields, "kubeconfig") && !json_at(fields, "in_cluster") &&
        (json_at(fields, "namespace") || json_at(fields, "image") ||
         json_at(fields, "cluster_settings")))
        return error_invalid(
            err, "--namespace, --image and --cluster-settings need --kubeconfig or --in-cluster.");
    return 0;
}

int command_server_run(struct invocation *call, struct error *err)
{
    auto_free char *listen = json_to_bytes(json_at(call->fields, "listen")),
                   *certificate = json_to_bytes(json_at(call->fields, "tls_cert")),
                   *key = json_to_bytes(json_at(call->fields, "tls_key"));
    auto_free char *kubeconfig = full_path(call->fields, "kubeconfig"),
                   *settings = full_path(call->fields, "cluster_settings");

    if (check_cluster_flags(call->fields, err) < 0)
        return error_result(err);
    return call->serve(
        &(struct server_options){.detached = call->detached,
                                 .system = call->system,
                                 .no_tls = json_flag_at(call->fields, "no_tls"),
                                 .admin_group = call->admin_group,
                                 .listen = listen,
                                 .tls_certificate = certificate,
                                 .tls_key = key,
                                 .in_cluster = json_flag_at(call->fields, "in_cluster"),
                                 .kubeconfig = kubeconfig,
                                 .cluster_settings = settings,
                                 .context = json_string_value(json_at(call->fields, "context")),
                                 .namespace = json_string_value(json_at(call->fields, "namespace")),
                                 .image = json_string_value(json_at(call->fields, "image"))},
        err);
}

/* Gives {"running": false} if there is no server. */
static int ask(struct invocation *call, const char *method, const char *path, json_t **ret_server,
               struct error *err)
{
    call->client.never_start = true;

    int result = client_call(&call->client, method, path, NULL, ret_server, err);

    if (result == -ESRCH)
        *ret_server = json_pack("{sb sn}", "running", false, "pid");
    return result == -ESRCH ? 0 : result;
}

/* What another client needs to act as this command would. */
static void add_client_settings(const struct client *client, json_t *server)
{
    auto_free char *project = client_usual_project();
    auto_free char *login = client->remote ? remote_login_path() : NULL;
    auto_free char *socket =
        client->remote ? NULL : xasprintf("%s/" HOME_SOCKET, client->home.path);

    json_put(server, "socket", socket ? json_bytes(socket) : json_null());
    json_put(server, "login_file", login ? json_bytes(login) : json_null());
    json_put(server, "url", json_text(client->remote ? client->remote->url : NULL));
    json_put(server, "project", json_text(project));
}

static void print_blobs(const json_t *server)
{
    const json_t *blobs = json_at(server, "blobs");

    if (json_int_at(blobs, "count") > 0)
        output_line("Blobs: %s in %" PRId64 "; yours take %s of the %s allowed",
                    quantity_approximate_bytes(json_int_at(blobs, "size_bytes")).text,
                    json_int_at(blobs, "count"),
                    quantity_approximate_bytes(json_int_at(blobs, "own_size_bytes")).text,
                    quantity_format_bytes(json_int_at(blobs, "own_limit_bytes")).text);
}

static int print_status(const struct invocation *call, json_t *server)
{
    bool running = json_flag_at(server, "running");
    int64_t uptime_ms = clock_wall_ms() - clock_parse(json_text_at(server, "started_at"));

    if (running)
        add_client_settings(&call->client, server);
    if (output_data(call->format, server))
        return running ? EXIT_DONE : EXIT_FAILED;
    if (!running) {
        output_line(
            call->client.home.on_cluster
                ? "The server is not running. To start it: gpuslice server run --kubeconfig FILE"
            : call->client.home.shared
                ? "The system server is not running. To start it: sudo systemctl start gpuslice"
                : "The server is not running. Any other command starts it.");
        return EXIT_FAILED;
    }
    output_line("The server (version %s, pid %" PRId64 ") has been running for %s.",
                json_text_at(server, "version"), json_int_at(server, "pid"),
                quantity_approximate_duration(uptime_ms).text);
    if (call->client.remote)
        output_line("At:    %s, where you are %s", call->client.remote->url,
                    json_text_at(server, "caller.user"));
    else if (*json_text_at(server, "listen"))
        output_line("TCP:   %s", json_text_at(server, "listen"));
    output_line("State: %s", json_text_at(server, "home"));
    if (json_flag_at(server, "system"))
        output_line("Users: all; its admins are root and the group %s",
                    json_text_at(server, "admin_group"));
    if (json_flag_at(server, "kubernetes"))
        output_line("Runs:  pods on Kubernetes");
    if (json_flag_at(server, "simulated"))
        output_line("GPUs:  simulated%s%s", *json_text_at(server, "simulate") ? " " : "",
                    json_text_at(server, "simulate"));
    output_line("Jobs:  %" PRId64 " running, %" PRId64 " waiting",
                json_int_at(server, "workloads.running"), json_int_at(server, "workloads.pending"));
    print_blobs(server);
    return EXIT_DONE;
}

int command_server_status(struct invocation *call, struct error *err)
{
    auto_json json_t *server = NULL;

    if (ask(call, "GET", "server", &server, err) < 0)
        return error_result(err);
    return print_status(call, server);
}

int command_server_start(struct invocation *call, struct error *err)
{
    auto_json json_t *server = NULL;

    if (client_call(&call->client, "GET", "server", NULL, &server, err) < 0)
        return error_result(err);
    return print_status(call, server);
}

int command_server_stop(struct invocation *call, struct error *err)
{
    int64_t deadline_ms = clock_steady_ms() + STOP_PATIENCE_MS;
    auto_json json_t *server = NULL;

    if (ask(call, "POST", "server/stop", &server, err) < 0)
        return error_result(err);

    bool was_running = json_flag_at(server, "running");
    int64_t running = json_int_at(server, "workloads.running");
    int64_t pending = json_int_at(server, "workloads.pending");

    while (was_running && !call->client.remote &&
           process_parent_of((pid_t)json_int_at(server, "pid")) >= 0) {
        if (clock_steady_ms() > deadline_ms)
            return error_fail(err, ETIMEDOUT, "the server (pid %" PRId64 ") has not stopped.",
                              json_int_at(server, "pid"));
        usleep(1000);
    }
    json_put(server, "running", json_false());
    if (output_data(call->format, server))
        return EXIT_DONE;
    output_line(was_running ? "The server has stopped." : "The server was not running.");
    if (running > 0 || pending > 0)
        output_line("Running jobs (%" PRId64 ") go on. Waiting ones (%" PRId64 ") start once %s.",
                    running, pending,
                    client_is_shared(&call->client) || call->client.home.on_cluster
                        ? "it runs again"
                        : "a command has started the server again");
    return EXIT_DONE;
}
