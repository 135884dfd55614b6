/* Our MIG instances: made when a job needs one, destroyed when it has ended.
 *
 * An instance is ours only if it is in our file, where it is entered before it is made. So one that
 * somebody else made is not destroyed, and one of ours is not forgotten in a crash. The driver
 * gives an instance that is made again the same UUID, so an entry is given up as soon as it is in
 * doubt. */
#include "base/clock.h"
#include "base/file.h"
#include "base/process.h"
#include "base/process_tree.h"
#include "warden/mig.h"
#include "warden/private.h"

#include <stdio.h>
#include <sys/stat.h>

#define INSTANCES_FILE "instances.json"
#define MAX_FILE_BYTES (1 << 20)

/* The file's time says when a warden last watched our instances. */
#define UNWATCHED_PATIENCE_S 5

/* Instances do not outlive a restart of the machine, and others may be made in their places. */
static struct word current_boot(void)
{
    struct word boot;

    process_boot_id(&boot);
    return boot;
}

static int save(const struct warden *warden, struct error *err)
{
    auto_json json_t *document =
        json_pack("{ss sO}", "boot", current_boot().text, "instances", warden->instances);
    auto_free char *text = json_compact(document);
    int result = file_replace(warden->home_fd, INSTANCES_FILE, text, strlen(text));

    return result < 0 ? error_sys(err, -result, "cannot write " INSTANCES_FILE) : 0;
}

void partitions_load(struct warden *warden)
{
    auto_json json_t *document = json_read_file(warden->home_fd, INSTANCES_FILE, MAX_FILE_BYTES);
    struct stat file;

    warden->instances = json_array();
    if (text_equal(json_text_at(document, "boot"), current_boot().text))
        json_array_extend(warden->instances, json_at(document, "instances"));
    warden->instances_in_doubt =
        fstatat(warden->home_fd, INSTANCES_FILE, &file, 0) == 0 &&
        llabs(clock_wall_ms() / 1000 - file.st_mtime) > UNWATCHED_PATIENCE_S;
}

void partitions_discover(struct warden *warden, struct card *card)
{
    struct error err;

    if (!card->gpu.mig || !card->usable)
        return;

    struct mig_card *partitions = card->gpu.partitions = xcalloc(1, sizeof(*partitions));
    int count = mig_list_profiles(&warden->driver, card->device, partitions->profiles, &err);

    if (count < 0)
        log_line("%s", err.message);
    partitions->n_profiles = max_i64(0, count);
}

static bool describes(const json_t *entry, const struct card *card,
                      const struct mig_instance *instance)
{
    const char *uuid = json_text_at(entry, "uuid");

    if (!text_equal(json_text_at(entry, "card"), card->gpu.uuid) || json_at(entry, "given_up"))
        return false;
    if (*uuid && instance->uuid[0])
        return text_equal(uuid, instance->uuid);
    return json_int_at(entry, "start") == instance->start &&
           text_equal(json_text_at(entry, "profile"), instance->profile);
}

static bool has_stranger(const struct warden *warden, const struct card *card,
                         const struct mig_instance *instance)
{
    auto_free struct gpu_process *processes = NULL;
    nvmlDevice_t device;
    struct error ignored;
    size_t count = 0;

    if (mig_device(&warden->driver, card->device, instance->uuid, &device) == 0)
        driver_list_processes(&warden->driver, device, &processes, &count, &ignored);
    for (size_t i = 0; i < count; i++)
        if (card->pids_unknown || !job_owning(warden, processes[i].pid))
            return true;
    return false;
}

static void give_up(const struct warden *warden, json_t *entry)
{
    struct error ignored;

    if (!json_at(entry, "given_up")) {
        json_put(entry, "given_up", json_true());
        save(warden, &ignored);
    }
}

static void give_up_vanished(const struct warden *warden, const struct card *card)
{
    const struct mig_card *partitions = card->gpu.partitions;
    json_t *entry;
    size_t i;

    json_array_foreach(warden->instances, i, entry) {
        bool there = !text_equal(json_text_at(entry, "card"), card->gpu.uuid);

        for (size_t j = 0; j < partitions->n_present; j++)
            there |= describes(entry, card, &partitions->present[j].instance);
        if (!there)
            give_up(warden, entry);
    }
}

/* Without a job in it, an instance may have been replaced by an admin's while no warden ran. */
static void give_up_unwatched(struct warden *warden)
{
    json_t *entry;
    size_t i;

    json_array_foreach(warden->instances, i, entry) {
        const struct job *job = job_find(warden, json_int_at(entry, "job"));

        if (!job || !job->supervisor || process_parent_of(job->supervisor) < 0)
            give_up(warden, entry);
    }
    warden->instances_in_doubt = false;
}

void partitions_sample(struct warden *warden, struct card *card)
{
    struct mig_card *partitions = card->gpu.partitions;
    struct mig_instance instances[MIG_MAX_INSTANCES];
    struct error err;
    int count = mig_list_instances(&warden->driver, card->device, instances, &err);

    if (count < 0)
        snprintf(card->gpu.problem, sizeof(card->gpu.problem), "%.150s", err.message);
    partitions->may_configure = mig_may_configure(&warden->driver, card->device);
    partitions->n_present = max_i64(0, count);
    for (size_t i = 0; i < partitions->n_present; i++) {
        struct mig_presence *presence = &partitions->present[i];

        /* Until the jobs are known, their processes would pass for strangers. */
        *presence = (struct mig_presence){
            instances[i], .busy = warden->synced && has_stranger(warden, card, &instances[i])};
        for (size_t j = 0; j < json_array_size(warden->instances); j++)
            presence->ours |= describes(json_array_get(warden->instances, j), card, &instances[i]);
        /* While a stranger is in it, it cannot be destroyed, so its place is not to be had. */
        presence->ours &= !presence->busy || card->pids_unknown;
    }
    if (count >= 0)
        give_up_vanished(warden, card);
}

/* Gives the instance that an entry stands for, or NULL. */
static const struct mig_instance *instance_of(struct warden *warden, const json_t *entry,
                                              struct card **ret_card)
{
    *ret_card = NULL;
    for (struct card *card = warden->cards; card < warden->cards + warden->n_cards; card++) {
        if (!card->gpu.partitions || !text_equal(card->gpu.uuid, json_text_at(entry, "card")))
            continue;
        *ret_card = card;
        sample_card(warden, card, false);
        for (size_t i = 0; i < card->gpu.partitions->n_present; i++)
            if (describes(entry, card, &card->gpu.partitions->present[i].instance))
                return &card->gpu.partitions->present[i].instance;
    }
    return NULL;
}

static bool is_wanted(const struct warden *warden, const json_t *entry)
{
    const struct job *job = job_find(warden, json_int_at(entry, "job"));

    /* One without a UUID was left half made. */
    return job && job->attempt == json_int_at(entry, "attempt") && *json_text_at(entry, "uuid");
}

static void destroy_unwanted(struct warden *warden)
{
    for (size_t i = json_array_size(warden->instances); i-- > 0;) {
        const json_t *entry = json_array_get(warden->instances, i);
        struct card *card;
        struct error err;

        if (is_wanted(warden, entry))
            continue;

        const struct mig_instance *instance = instance_of(warden, entry, &card);

        /* What cannot be seen or destroyed now is tried again later. */
        if (!card || card->gpu.problem[0] ||
            (instance && mig_destroy(&warden->driver, card->device, instance->id, &err) < 0))
            continue;
        json_array_remove(warden->instances, i);
        save(warden, &err);
        sample_card(warden, card, false);
    }
}

static int create(struct warden *warden, const struct job *job, struct stake *stake,
                  struct error *err)
{
    struct booking *booking = &stake->booking;
    const struct mig_card *partitions = stake->card ? stake->card->gpu.partitions : NULL;
    const struct mig_profile *profile =
        partitions ? mig_card_profile(partitions, booking->mig_profile) : NULL;
    struct mig_instance instance;

    if (!profile)
        return error_fail(err, ENODEV, "the card no longer offers it");
    /* An entry for a place that is taken would claim whatever is there. */
    sample_card(warden, stake->card, false);
    for (size_t i = 0; i < partitions->n_present; i++)
        if (mig_slices(partitions->present[i].instance.start,
                       partitions->present[i].instance.memory_slices) &
            mig_slices(booking->mig_start, profile->memory_slices))
            return error_fail(err, ENOSPC, "another instance is in its place");

    json_t *entry = json_pack("{sI sI ss ss sI}", "job", (json_int_t)job->id, "attempt",
                              (json_int_t)job->attempt, "card", booking->uuid, "profile",
                              profile->name, "start", (json_int_t)booking->mig_start);
    struct error ignored;

    json_array_append_new(warden->instances, entry);

    int result = save(warden, err);

    if (result == 0)
        result = mig_create(&warden->driver, stake->card->device, profile, booking->mig_start,
                            &instance, err);
    if (result == 0) {
        json_put(entry, "uuid", json_string(instance.uuid));
        json_put(entry, "start", json_integer(instance.start));
    } else {
        json_array_remove(warden->instances, json_array_size(warden->instances) - 1);
    }
    save(warden, &ignored);
    sample_card(warden, stake->card, false);
    return result;
}

const char *partitions_instance_of(const struct warden *warden, const struct job *job)
{
    for (size_t i = 0; i < json_array_size(warden->instances); i++) {
        const json_t *entry = json_array_get(warden->instances, i);

        if (json_int_at(entry, "job") == job->id && is_wanted(warden, entry))
            return json_text_at(entry, "uuid");
    }
    return NULL;
}

bool partitions_advance(struct warden *warden)
{
    bool waiting = false;
    struct job *job;

    if (warden->instances_in_doubt)
        give_up_unwatched(warden);
    destroy_unwanted(warden);
    if (json_array_size(warden->instances))
        utimensat(warden->home_fd, INSTANCES_FILE, NULL, 0);
    TAILQ_FOREACH(job, &warden->jobs, link) {
        struct stake *stake = &job->stakes[0];
        struct error err;

        if (!job->n_stakes || !stake->booking.mig_profile[0] || stake->booking.mig_uuid[0] ||
            job->mig_error || partitions_instance_of(warden, job) ||
            create(warden, job, stake, &err) == 0)
            continue;
        /* The instance before it may still be on its way out. */
        if (err.code == ENOSPC && clock_steady_ms() < job->mig_deadline_ms)
            waiting = true;
        else
            job->mig_error =
                xasprintf("Cannot make a %s instance: %s", stake->booking.mig_profile, err.message);
    }
    return waiting;
}
