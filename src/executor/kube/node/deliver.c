/* The init container of a pod with GPUs, and the main container of a reservation. */
#include "base/clock.h"
#include "base/file.h"
#include "base/process.h"
#include "executor/kube/node/node.h"
#include "warden/driver.h"
#include "warden/ledger.h"

#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define TERMINATION_LOG "/dev/termination-log"
#define LOOK_MS 20
#define MAX_PRELOAD_BYTES (12 * MIB)

static int find_cards(struct strv *uuids, struct error *err)
{
    struct driver driver = {0};
    auto_free struct found_gpu *found = NULL;
    size_t count = 0;

    if (driver_load(&driver, err) < 0 || driver_list_gpus(&driver, &found, &count, err) < 0)
        return error_prefix(err, "the pod sees no GPU, so its runtime class may be the wrong one "
                                 "(see: gpuslice doctor): ");
    for (size_t i = 0; i < count; i++)
        strv_add(uuids, found[i].gpu.uuid);
    return 0;
}

static int copy_preload(int kit, struct error *err)
{
    auto_free char *parts = process_parts_folder(), *path = xasprintf("%s/" POD_PRELOAD, parts);
    auto_buf struct buf library = {0};
    int result = file_read(AT_FDCWD, path, MAX_PRELOAD_BYTES, &library);

    if (result == 0)
        result = file_replace(kit, POD_PRELOAD, library.data, library.length);
    if (result == 0 && fchmodat(kit, POD_PRELOAD, 0555, 0) < 0)
        result = -errno;
    return result < 0 ? error_sys(err, -result, "cannot copy %.800s", path) : 0;
}

/* Or a job that ends at once would leave nobody to read its ledger. */
static bool await_agent(int kit, int64_t patience_ms)
{
    int64_t until_ms = clock_steady_ms() + patience_ms;

    while (faccessat(kit, KIT_WATCHED, F_OK, 0) < 0) {
        if (clock_steady_ms() >= until_ms)
            return false;
        usleep(LOOK_MS * 1000);
    }
    return true;
}

static int fill_kit(const json_t *grant, const struct strv *uuids, struct error *err)
{
    auto_close int kit = open(POD_KIT, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct booking gpus[MAX_GPUS_PER_MEMBER];
    struct member member = {.gpus = gpus,
                            .n_gpus = min_i64((int64_t)uuids->count, MAX_GPUS_PER_MEMBER)};

    for (size_t i = 0; i < member.n_gpus; i++) {
        gpus[i] = booking_from_json(json_array_get(json_at(grant, "gpus"), i));
        snprintf(gpus[i].uuid, sizeof(gpus[i].uuid), "%s", uuids->items[i]);
    }
    if (copy_preload(kit, err) < 0)
        return error_result(err);
    /* A pod whose sandbox is made anew runs this again. */
    unlinkat(kit, LEDGER_FILE, 0);

    auto_close int ledger = ledger_create(kit, &member, json_flag_at(grant, "view_card"), 0);

    /* The job's user is the image's business. */
    if (ledger < 0 || fchmod(ledger, 0666) < 0)
        return error_sys(err, ledger < 0 ? -ledger : errno, "cannot make the ledger");
    if (await_agent(kit, json_int_at(grant, "patience_ms")))
        ledger_set(ledger, LEDGER_TERM(wait_ms), json_int_at(grant, "loan_wait_ms"));
    return 0;
}

static int deliver(struct buf *message, struct error *err)
{
    const char *text = getenv(GRANT_VARIABLE);
    auto_json json_t *grant = NULL;
    auto_strv struct strv uuids = {0};

    if ((text && json_parse(text, strlen(text), &grant, err) < 0) || find_cards(&uuids, err) < 0)
        return error_result(err);

    size_t n_given = grant ? json_array_size(json_at(grant, "gpus")) : 1;

    if (uuids.count != n_given)
        return error_fail(err, ENODEV,
                          "the pod sees %zu GPU%s, and was given %zu. See: gpuslice doctor",
                          uuids.count, plural((int64_t)uuids.count), n_given);
    for (size_t i = 0; i < uuids.count; i++)
        buf_join(message, ",", uuids.items[i]);
    return grant ? fill_kit(grant, &uuids, err) : 0;
}

int deliver_main(void)
{
    auto_buf struct buf cards = {0};
    struct error err;
    int result = deliver(&cards, &err);
    const char *message = result < 0 ? err.message : buf_text(&cards);
    auto_close int log = open(TERMINATION_LOG, O_WRONLY | O_TRUNC | O_CLOEXEC);

    puts(message);
    return file_write_all(log, message, strlen(message)) < 0 || result < 0 ? EXIT_FAILURE
                                                                           : EXIT_SUCCESS;
}

int hold_main(void)
{
    sigset_t stop;
    int signal;

    sigemptyset(&stop);
    sigaddset(&stop, SIGTERM);
    sigprocmask(SIG_BLOCK, &stop, NULL);
    return sigwait(&stop, &signal) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
