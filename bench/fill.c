/* Adds made-up workloads that have finished, on simulated GPUs, to the store of a stopped server.
 *
 *     build/bench/fill STATE_FOLDER COUNT */
#include "base/clock.h"
#include "base/file.h"
#include "base/hash.h"
#include "base/home.h"
#include "store/store.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

#define USABLE_MIB 40442
#define APART_MS 20000
#define LONGEST_S 14400

#define PICK(choices, id) (choices)[dice(id, #choices) % ARRAY_LEN(choices)]

static uint32_t dice(int64_t id, const char *purpose)
{
    return (uint32_t)(hash_text(0, word_format("%" PRId64 "%s", id, purpose).text) >> 16);
}

static void add_attempt(struct workload *workload, int64_t length_ms)
{
    struct attempt *attempt = workload_add_attempt(workload);
    int64_t request_mib = USABLE_MIB * workload->spec.resources.gpu.portion.request / ONE_GPU;
    struct booking booking = {.uuid = "GPU-00000000-0000-0000-0000-000000000000",
                              .model = "A100 40G",
                              .request_mib = request_mib,
                              .limit_mib = request_mib,
                              .usable_mib = USABLE_MIB,
                              .peak_mib = dice(workload->id, "peak") % request_mib,
                              .mig_start = UNSET};

    attempt->members = xcalloc(1, sizeof(*attempt->members));
    attempt->n_members = 1;
    *attempt->members = (struct member){xstrdup("lab1"), 2000, 4096 * MIB};
    member_set_gpus(attempt->members, &booking, 1);
    attempt->placed_ms = attempt->started_ms = workload->created_ms;
    attempt->ended_ms = workload->finished_ms = workload->created_ms + length_ms;
    attempt->exit_code = workload->state == STATE_FAILED;
}

static int add(struct store *store, int64_t id, int64_t age_ms, struct error *err)
{
    static const char *const names[] = {"bert-finetune", "llama-lora", "resnet-sweep", "eval",
                                        "whisper-batch", "embed",      "notebook"};
    static const char *const owners[] = {"user1", "user2", "user3", "user4", "user5"};
    static const char *const projects[] = {"default", "vision", "speech", "language"};
    static const char *const types[] = {"training", "training", "workspace", "inference"};
    static const char *const portions[] = {"0.1", "0.25", "0.5", "0.75"};
    static const enum workload_state ends[] = {STATE_SUCCEEDED, STATE_SUCCEEDED, STATE_SUCCEEDED,
                                               STATE_FAILED, STATE_CANCELLED};
    auto_workload struct workload *workload = workload_new();
    auto_json json_t *spec = json_pack(
        "{so ss ss s[ssss] ss s{ss ss ss}}", "name", json_textf("%s-%" PRId64, PICK(names, id), id),
        "project", PICK(projects, id), "type", PICK(types, id), "command", "python", "train.py",
        "--epochs", "3", "working_dir", "/", "resources", "gpu", PICK(portions, id), "cpu", "2",
        "memory", "4Gi");

    if (spec_read(&workload->spec, spec, NULL, err) < 0 ||
        spec_check(&workload->spec, SPEC_BY_PATH, err) < 0)
        return error_result(err);
    workload->id = id;
    workload->owner = xstrdup(PICK(owners, id));
    workload->uid = getuid();
    workload->series = xstrdup(PICK(names, id));
    workload->simulated = true;
    workload->state = PICK(ends, id);
    workload->created_ms = clock_wall_ms() - age_ms;
    add_attempt(workload, min_i64(age_ms, dice(id, "length") % LONGEST_S * 1000LL));
    return store_save(store, workload, err);
}

static int fill(const char *path, int64_t count, struct error *err)
{
    auto_close int folder =
        file_make_folders(path, 0700) < 0 ? -1 : open(path, O_DIRECTORY | O_CLOEXEC);
    auto_close int lock = openat(folder, HOME_LOCK, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    struct store *store = NULL;
    int64_t last_id = 0;

    if (lock < 0 || flock(lock, LOCK_EX | LOCK_NB) < 0)
        return error_sys(err, errno, "cannot lock %.800s, whose server must be stopped", path);
    if (store_open(folder, path, HOME_DATABASE, &store, err) < 0)
        return error_result(err);

    int result = store_last_id(store, &last_id, err) ?: store_begin(store, err);

    for (int64_t i = 0; i < count && result == 0; i++)
        result = add(store, last_id + 1 + i, (count - i) * APART_MS, err);
    result = store_end(store, result, err);
    store_close(store);
    return result;
}

int main(int argc, char **argv)
{
    struct error err = {.message = "usage: fill STATE_FOLDER COUNT"};
    int64_t count;

    if (argc == 3 && text_to_count(argv[2], &count) && fill(argv[1], count, &err) == 0)
        return 0;
    fprintf(stderr, "%s\n", err.message);
    return 1;
}
