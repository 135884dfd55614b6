/* `doctor`: the server's checks and, with --gpu, those of doctor_gpu.c. */
#include "cli/doctor.h"

#include <inttypes.h>

/* Returns whether it answered. */
static bool check_server(struct client *client, json_t *checks, bool *ret_on_cluster)
{
    auto_json json_t *server = NULL, *others = NULL;
    struct error err;

    if (client_call(client, "GET", "server", NULL, &server, &err) < 0 ||
        client_call(client, "GET", "doctor", NULL, &others, &err) < 0) {
        check_add(checks, "Server", "failed", "%s", err.message);
        return false;
    }
    if (text_equal(json_text_at(server, "version"), GPUSLICE_VERSION))
        check_add(checks, "Server", "ok", "version " GPUSLICE_VERSION ", pid %" PRId64,
                  json_int_at(server, "pid"));
    else
        check_add(checks, "Server", "warning",
                  "it is version %s, and this is " GPUSLICE_VERSION ". To replace it, with jobs "
                  "left running: gpuslice server stop",
                  json_text_at(server, "version"));
    *ret_on_cluster = json_flag_at(server, "kubernetes");
    json_array_extend(checks, others);
    return true;
}

static enum colour colour_of(const char *status)
{
    if (text_equal(status, "failed"))
        return RED;
    if (text_equal(status, "skipped"))
        return DIM;
    return text_equal(status, "ok") ? GREEN : YELLOW;
}

static void print_checks(const json_t *checks)
{
    struct table table = {.n_columns = 3};
    const json_t *check;
    size_t i;

    json_array_foreach(checks, i, check) {
        const char *status = json_text_at(check, "status");

        table_add(&table, colour_of(status), "%s", status);
        table_add(&table, BOLD, "%s", json_text_at(check, "name"));
        table_add(&table, PLAIN, "%s", json_text_at(check, "detail"));
    }
    table_flush(&table);
}

int command_doctor(struct invocation *call, struct error *err)
{
    auto_json json_t *checks = json_array();
    bool on_cluster = false;
    const json_t *check;
    size_t i;

    (void)err;
    if (check_server(&call->client, checks, &on_cluster) && call->gpu_test) {
        int interrupted_by = doctor_check_gpu(&call->client, on_cluster, checks);

        if (interrupted_by)
            return EXIT_BY_SIGNAL + interrupted_by;
    }
    if (!output_data(call->format, checks))
        print_checks(checks);
    json_array_foreach(checks, i, check)
        if (text_equal(json_text_at(check, "status"), "failed"))
            return EXIT_FAILED;
    return EXIT_DONE;
}
