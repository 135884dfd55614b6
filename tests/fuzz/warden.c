/* What the warden hears: jobs' requests and lease words, on a card whose use is what their ledgers
 * say. Or, if the input is JSON, what it and the server tell each other of cards and bookings.
 *
 * The linker gives the warden the clock below. No job has a process, so there is none to signal. */
#include "fuzz.h"
#include "steps.h"

#include "base/clock.h"
#include "base/sock.h"
#include "model/quantity.h"
#include "warden/arbiter.h"
#include "warden/private.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#define N_JOBS 3
#define N_PROCESSES (2 * N_JOBS)
#define CARD_MIB 12288

enum {
    SEND,
    HANG_UP,
    HOLD,
    FORGE_TERM,
    RESIZE,
    WAIT,
    SAY_LEASE_WORD,
    N_KINDS
};

static struct world {
    struct warden warden;
    struct card card;
    struct turns turns;
    int64_t now_ms;
    struct tenant {
        int ledger;
        uint64_t held_bytes;
        struct turns_job account;
    } tenants[N_JOBS];
    struct process {
        int fd;
        struct turns_process lease;
    } processes[N_PROCESSES];
} world;

__typeof__(clock_steady_ms) __wrap_clock_steady_ms;
__typeof__(kill) __wrap_kill;

int64_t __wrap_clock_steady_ms(void)
{
    return world.now_ms;
}

int __wrap_kill(pid_t pid, int signal)
{
    fuzz_fail(__FILE__, __LINE__, "signal %d for %d, which is no job's", signal, pid);
}

static nvmlReturn_t read_memory(nvmlDevice_t device, nvmlMemory_v2_t *memory)
{
    (void)device;
    memory->total = memory->free = CARD_MIB * MIB;
    for (const struct tenant *each = world.tenants; each < world.tenants + N_JOBS; each++)
        memory->free -= each->held_bytes < memory->free ? each->held_bytes : memory->free;
    memory->used = memory->total - memory->free;
    return NVML_SUCCESS;
}

static nvmlReturn_t list_nobody(nvmlDevice_t device, unsigned *count, nvmlProcessInfo_t *list)
{
    (void)device, (void)list;
    *count = 0;
    return NVML_SUCCESS;
}

static void watch(int id, int folder, int64_t request_mib, int64_t limit_mib)
{
    auto_json json_t *message = json_pack(
        "{si s[{ss sI sI si}]}", "watch", id + 1, "gpus", "uuid", "GPU-0", "request_mib",
        (json_int_t)request_mib, "limit_mib", (json_int_t)limit_mib, "usable_mib", CARD_MIB);

    job_watch(&world.warden, message, folder);
}

static void add_job(int scratch, int id)
{
    struct tenant *tenant = &world.tenants[id];
    struct word name = word_format("%d", id);
    uint32_t n_slots = 1;

    require(mkdirat(scratch, name.text, 0700) == 0);

    auto_close int folder = openat(scratch, name.text, O_RDONLY | O_CLOEXEC);

    tenant->ledger = ledger_create(folder, &(struct member){0}, false, 0);
    require(fcntl(tenant->ledger, F_OFD_SETLK, &(struct flock){F_WRLCK, .l_len = 1}) == 0);
    ledger_set(tenant->ledger, offsetof(struct ledger, n_slots), n_slots);
    watch(id, folder, CARD_MIB / N_JOBS, CARD_MIB);
    turns_add_job(&world.turns, &tenant->account, 1 + id * 300);
}

static void set_up(enum share_mode mode)
{
    auto_close int scratch = fuzz_scratch();

    world = (struct world){
        .warden = {.driver = {.nvmlDeviceGetMemoryInfo_v2 = read_memory,
                              .nvmlDeviceGetComputeRunningProcesses_v3 = list_nobody,
                              .nvmlDeviceGetGraphicsRunningProcesses_v3 = list_nobody},
                   .settings = settings_default(),
                   .cards = &world.card,
                   .n_cards = 1,
                   .arbiter = arbiter_new()},
        .card = {.gpu = {.uuid = "GPU-0", .usable_mib = CARD_MIB}, .usable = true},
        .turns.mode = mode,
        .now_ms = 1000000};
    /* Or the arbiter's thread would start. */
    world.warden.settings.compute_shares = COMPUTE_SHARES_OFF;
    TAILQ_INIT(&world.warden.jobs);
    TAILQ_INIT(&world.warden.callers);
    for (int id = 0; id < N_JOBS; id++)
        add_job(scratch, id);
    for (int i = 0; i < N_PROCESSES; i++) {
        world.processes[i].fd = -1;
        turns_add_process(&world.tenants[i % N_JOBS].account, &world.processes[i].lease);
    }
}

static void tear_down(void)
{
    for (int i = 0; i < N_PROCESSES; i++)
        fd_close(&world.processes[i].fd);
    for (int id = 0; id < N_JOBS; id++) {
        job_forget(&world.warden, job_find(&world.warden, id + 1));
        fd_close(&world.tenants[id].ledger);
    }
    arbiter_free(world.warden.arbiter);
    gpu_clear(&world.card.gpu);
    free(world.card.users);
}

static void send_request(struct process *process, struct job *job, struct step step)
{
    struct warden_request packet[2] = {{step.small & 0xffff, step.small >> 16, step.large}};

    if (process->fd < 0) {
        process->fd =
            sock_connect(job->folder_fd, LEDGER_FILE WARDEN_SOCKET_SUFFIX, SOCK_SEQPACKET);
        lending_accept(&world.warden, job);
    }
    if (send(process->fd, packet, (sizeof(*packet) + step.where) % sizeof(packet),
             MSG_DONTWAIT | MSG_NOSIGNAL) < 0)
        fd_close(&process->fd);
}

static void take_step(struct step step)
{
    int id = step.who % N_JOBS;
    struct process *process = &world.processes[step.who % N_PROCESSES];
    struct tenant *tenant = &world.tenants[id];
    int64_t request_mib = 1 + step.where % (CARD_MIB / N_JOBS);

    switch (step.kind % N_KINDS) {
    case SEND:
        return send_request(process, job_find(&world.warden, id + 1), step);
    case HANG_UP:
        return fd_close(&process->fd);
    case HOLD:
        tenant->held_bytes = step.large;
        return require(pwrite(tenant->ledger, &step.large, sizeof(step.large),
                              offsetof(struct ledger, held_bytes)) > 0);
    case FORGE_TERM:
        return ledger_set(tenant->ledger, LEDGER_TERMS_OFFSET + step.where % 8 * 4, step.small);
    case RESIZE:
        return watch(id, -1, request_mib, min_i64(CARD_MIB, request_mib + step.small));
    case WAIT:
        world.now_ms += step.where;
        sample_card(&world.warden, &world.card, false);
        police_jobs(&world.warden);
        return json_decref(load_report(&world.warden));
    default:
        turns_hear(&process->lease, (uint8_t)step.small, world.now_ms * 1000);
    }
}

/* Returns whether anybody still waits. */
static bool serve(void)
{
    struct warden_reply reply;
    const struct job *job;

    for (struct caller *caller = TAILQ_FIRST(&world.warden.callers), *next; caller; caller = next) {
        next = TAILQ_NEXT(caller, link);
        lending_serve(&world.warden, caller);
    }

    bool waiting = lending_advance(&world.warden);

    require(turns_decide(&world.turns, world.now_ms * 1000) > world.now_ms * 1000);
    for (struct process *each = world.processes; each < world.processes + N_PROCESSES; each++) {
        if (each->fd >= 0 && recv(each->fd, &reply, sizeof(reply), MSG_DONTWAIT) > 0)
            require(reply.answer <= WARDEN_CHARGE_IT);
        if (each->lease.to_say == LEASE_GRANT)
            require(world.turns.holder ==
                    &world.tenants[(each - world.processes) % N_JOBS].account);
        each->lease.to_say = LEASE_NOTHING;
    }
    TAILQ_FOREACH(job, &world.warden.jobs, link) {
        const struct account *account = &job->stakes[0].account;

        require(account->loan >= 0);
        /* During a recall it is what the job may keep, and a job can hold more than its limit. */
        require(account->recalled || account->request + account->loan <= account->limit);
    }
    return waiting;
}

static void as_figures(const json_t *message)
{
    struct gpu gpu = gpu_from_json(message);
    auto_json json_t *told = gpu_to_json(&gpu);

    require(told);
    booking_from_json(message);
    gpu_clear(&gpu);
}

void fuzz_one(const struct buf *input)
{
    auto_json json_t *message = fuzz_json(input);
    struct step step;

    if (message) {
        as_figures(message);
        return;
    }
    set_up(input->length % 2 ? SHARES_STRICT : SHARES_FAIR);
    for (size_t i = 0; i < 128 && step_read(input, i, &step); i++) {
        take_step(step);
        serve();
    }
    /* Everybody gets an answer in time. */
    world.now_ms += world.warden.settings.loan_wait_ms;
    require(!serve());
    tear_down();
}
