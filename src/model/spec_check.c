/* Checking a spec's fields against each other. */
#include "abi/mig.h"
#include "model/array.h"
#include "model/field.h"
#include "model/gpu_model.h"
#include "model/image.h"
#include "model/label.h"
#include "model/port.h"
#include "model/secret.h"
#include "model/volume.h"

#define MIN_SIZE_BYTES MIB
#define MAX_TASK_TEXT_LENGTH 256
#define MAX_ARRAY_JOB_FILES_MIB 64 /* each member is stored with a copy */

struct check {
    struct spec *spec;
    enum spec_naming naming;
    struct error *err;
    const void *blamed; /* the field that the error is about */
};

static struct word mention(struct check *check, const void *slot)
{
    /* Arguments are evaluated in no set order, so of two fields the later one is blamed. */
    if (!check->blamed || (const char *)slot > (const char *)check->blamed)
        check->blamed = slot;
    return field_mention(check->spec, slot, check->naming);
}

#define MENTION(check, slot) (mention(check, slot).text)

/* Names the field and its value in front of a parser's message. */
static int refuse_value(struct check *check, const void *slot, const char *value)
{
    return error_prefix(check->err, "%s %.200s: ", MENTION(check, slot), *value ? value : "\"\"");
}

static int check_bounds(struct check *check, const struct bounds *bounds)
{
    if (bounds->limit == 0)
        return error_invalid(check->err, "%s would allow nothing. Raise it, or leave it out.",
                             MENTION(check, &bounds->limit));
    if (bounds->limit != UNSET && bounds->limit < bounds->request)
        return error_invalid(check->err, "%s is below %s. Raise the limit, or lower the request.",
                             MENTION(check, &bounds->limit), MENTION(check, &bounds->request));
    return 0;
}

static int check_gpu_kind(struct check *check)
{
    static const char *const needs[] = {"a portion, such as 0.25", "a size, such as 8Gi",
                                        "a MIG profile, such as 1g.5gb"};
    const struct spec *spec = check->spec;
    const struct gpu_request *gpu = &spec->resources.gpu;
    const int64_t *portion = bounds_stated(&gpu->portion),
                  *size = bounds_stated(&gpu->memory_bytes);
    const int64_t *share = portion ? portion : size;
    int64_t type = gpu->mig_profile ? GPU_BY_MIG_PROFILE : size ? GPU_BY_MEMORY : GPU_BY_PORTION;
    bool any = gpu->count > 0 || share || gpu->mig_profile || gpu->model;

    if (portion && size)
        return error_invalid(check->err, "%s and %s do not mix. Use portions alone, or sizes.",
                             MENTION(check, portion), MENTION(check, size));
    if (gpu->mig_profile && share)
        return error_invalid(check->err, "the MIG profile %.40s has a fixed size. Leave out %s.",
                             gpu->mig_profile, MENTION(check, share));
    if (gpu->count == 0 && any)
        return error_invalid(check->err, "a GPU count of 0 contradicts the rest of the request.");
    if (spec->gpu_request_type != UNSET && (spec->gpu_request_type != type || !any))
        return error_invalid(check->err, "%s needs the GPU request to be %s.",
                             MENTION(check, &spec->gpu_request_type),
                             needs[spec->gpu_request_type]);
    return 0;
}

static int check_gpu(struct check *check)
{
    struct gpu_request *gpu = &check->spec->resources.gpu;
    int result = check_gpu_kind(check);

    if (result < 0 || (result = check_bounds(check, &gpu->portion)) < 0 ||
        (result = check_bounds(check, &gpu->memory_bytes)) < 0)
        return result;
    if (gpu->memory_bytes.request == 0)
        return error_invalid(check->err, "%s asks for nothing. Try a size such as 8Gi.",
                             MENTION(check, &gpu->memory_bytes.request));
    if (gpu->model && (!*gpu->model || strlen(gpu->model) > GPU_MODEL_MAX_LENGTH))
        return error_invalid(check->err, "a GPU model has 1 to %d characters, as in A100.",
                             GPU_MODEL_MAX_LENGTH);
    if (gpu->mig_profile && (gpu->count > 1 || strlen(gpu->mig_profile) >= MIG_NAME_SIZE))
        return error_invalid(check->err, "a job has one MIG instance, with a profile such as "
                                         "1g.5gb: CUDA lets a process use no more.");
    if (gpu->model)
        replace_string(&gpu->model, xstrdup(gpu_model_canonical(gpu->model).text));
    if (gpu->portion.request == UNSET)
        gpu->portion.request = gpu->portion.limit;
    if (gpu->memory_bytes.request == UNSET)
        gpu->memory_bytes.request = gpu->memory_bytes.limit;

    bool part =
        bounds_stated(&gpu->portion) || bounds_stated(&gpu->memory_bytes) || gpu->mig_profile;

    if (gpu->count == UNSET)
        gpu->count = part || gpu->model;
    if (gpu->count && !part)
        gpu->portion.request = PORTION_WHOLE;
    if (gpu->view == UNSET)
        gpu->view = GPU_VIEW_SLICE;
    return 0;
}

static int check_env(struct check *check)
{
    static const char *const ours[] = {
        "CUDA_VISIBLE_DEVICES=", "CUDA_DEVICE_ORDER=", LEDGER_ENV "="};
    const struct strv *env = &check->spec->env;

    for (size_t i = 0; i < env->count; i++) {
        const char *item = env->items[i];

        if (*item == '=' || !strchr(item, '='))
            return error_invalid(check->err, "%s %.100s: expected NAME=VALUE.", MENTION(check, env),
                                 item);
        for (size_t j = 0; j < ARRAY_LEN(ours); j++)
            if (text_after(item, ours[j]))
                return error_invalid(check->err,
                                     "%s %.100s: gpuslice sets this itself. Ask for GPUs with "
                                     "--gpu.",
                                     MENTION(check, env), item);
    }
    return 0;
}

static int check_size(struct check *check, const int64_t *bytes)
{
    if (*bytes == UNSET || *bytes >= MIN_SIZE_BYTES)
        return 0;
    return error_invalid(check->err, "%s is too little. The least is 1Mi.", MENTION(check, bytes));
}

static int check_resources(struct check *check)
{
    struct resources *resources = &check->spec->resources;

    if (check_gpu(check) < 0 || check_bounds(check, &resources->cpu_millis) < 0 ||
        check_bounds(check, &resources->memory_bytes) < 0 ||
        check_size(check, &resources->memory_bytes.limit) < 0 ||
        check_size(check, &resources->disk_bytes) < 0 ||
        check_size(check, &resources->shm_bytes) < 0)
        return error_result(check->err);
    if (resources->shm_auto && resources->shm_bytes != UNSET)
        return error_invalid(check->err, "%s contradicts a size of auto. Keep one of them.",
                             MENTION(check, &resources->shm_bytes));
    return 0;
}

static int check_command(struct check *check)
{
    struct spec *spec = check->spec;

    if (spec->shell_line && spec->command.count)
        return error_invalid(check->err, "%s is the whole command. Put its arguments in that line.",
                             MENTION(check, &spec->shell_line));
    if (spec->shell_line && *spec->shell_line) {
        strv_add(&spec->command, "/bin/sh");
        strv_add(&spec->command, "-c");
        strv_take(&spec->command, take_ptr(&spec->shell_line));
        spec->replace_entrypoint = true;
    }
    if (spec->shell_line ||
        (spec->command.count ? !*spec->command.items[0] : spec->replace_entrypoint)) {
        check->blamed = &spec->command;
        return error_invalid(check->err, "the command is empty.");
    }
    if (spec->working_dir && spec->working_dir[0] != '/')
        return error_invalid(check->err, "%s must be an absolute path.",
                             MENTION(check, &spec->working_dir));
    return 0;
}

static int check_container(struct check *check)
{
    const struct spec *spec = check->spec;

    if (spec->image && image_check(spec->image, check->err) < 0)
        return refuse_value(check, &spec->image, spec->image);
    if (spec->volumes.count > MAX_VOLUMES)
        return error_invalid(check->err, "%s: the most is %d.", MENTION(check, &spec->volumes),
                             MAX_VOLUMES);
    for (size_t i = 0; i < spec->volumes.count; i++) {
        auto_volume struct volume volume = {0};

        if (volume_parse(spec->volumes.items[i], &volume, check->err) < 0)
            return refuse_value(check, &spec->volumes, spec->volumes.items[i]);
    }
    return 0;
}

static int check_label(const char *text, struct error *err)
{
    auto_free char *key = xstrndup(text, strcspn(text, "="));

    if (!strchr(text, '='))
        return error_invalid(err, "expected KEY=VALUE.");
    if (text_after(key, "gpuslice/"))
        return error_invalid(err, "labels under gpuslice/ are set by gpuslice.");
    return label_check_key(key, err) < 0 ? error_result(err)
                                         : label_check_value(strchr(text, '=') + 1, err);
}

static int check_secret(const char *text, struct error *err)
{
    auto_secret struct secret secret = {0};

    return secret_parse(text, &secret, err);
}

static int check_extended(const char *text, struct error *err)
{
    if (!extended_parse(text).count)
        return error_invalid(err, "expected a name with a domain, and a count, as in rdma/hca=1.");
    if (text_after(text, "nvidia.com/gpu") || text_after(text, "nvidia.com/mig-"))
        return error_invalid(err, "ask for GPUs with --gpu.");
    return 0;
}

static int check_each(struct check *check, const struct strv *list,
                      int (*check_one)(const char *, struct error *))
{
    if (list->count > MAX_SELECTORS)
        return error_invalid(check->err, "%s: the most is %d.", MENTION(check, list),
                             MAX_SELECTORS);
    for (size_t i = 0; i < list->count; i++)
        if (check_one(list->items[i], check->err) < 0)
            return refuse_value(check, list, list->items[i]);
    return 0;
}

static int check_cluster(struct check *check)
{
    const struct spec *spec = check->spec;
    const struct strv *extended = &spec->resources.extended;

    if (check_each(check, &spec->labels, check_label) < 0 ||
        check_each(check, &spec->secrets, check_secret) < 0 ||
        check_each(check, extended, check_extended) < 0)
        return error_result(check->err);
    for (size_t i = 0; i < extended->count; i++)
        for (size_t j = 0; j < i; j++)
            if (text_equal(extended_parse(extended->items[i]).name,
                           extended_parse(extended->items[j]).name))
                return error_invalid(check->err, "%s: %s is given twice.", MENTION(check, extended),
                                     extended_parse(extended->items[i]).name);
    return 0;
}

static int check_ports(struct check *check)
{
    struct spec *spec = check->spec;
    struct port ports[MAX_PORTS];

    if (spec->ports.count > MAX_PORTS)
        return error_invalid(check->err, "%s: the most is %d.", MENTION(check, &spec->ports),
                             MAX_PORTS);
    for (size_t i = 0; i < spec->ports.count; i++) {
        const char *text = spec->ports.items[i];
        auto_free char *service = NULL;

        if (port_parse(text, &ports[i], &service, check->err) < 0 ||
            (service &&
             field_set_text(field_at(spec, &spec->service_type), spec, service, check->err) < 0))
            return refuse_value(check, &spec->ports, text);
        for (size_t j = 0; j < i; j++)
            if (ports[i].host && ports[i].host == ports[j].host)
                return error_invalid(check->err, "%s: the host's port %d is given twice.",
                                     MENTION(check, &spec->ports), ports[i].host);
    }
    if (spec->service_type != UNSET && !spec->ports.count)
        return error_invalid(check->err, "%s needs a port to serve, such as --port 8501.",
                             MENTION(check, &spec->service_type));
    return 0;
}

static int settle_type(struct check *check)
{
    struct spec *spec = check->spec;

    if (spec->interactive && spec->type != UNSET && spec->type != TYPE_WORKSPACE)
        return error_invalid(check->err, "%s makes a workspace, which contradicts %s.",
                             MENTION(check, &spec->interactive), MENTION(check, &spec->type));
    if (spec->type == UNSET)
        spec->type = spec->interactive             ? TYPE_WORKSPACE
                     : spec->service_type != UNSET ? TYPE_INFERENCE
                                                   : TYPE_TRAINING;
    /* The flag also asks for a terminal, which `run` has already described if there is one. */
    if (spec->interactive && !spec->takes_input && spec->terminal.rows == UNSET) {
        spec->takes_input = true;
        spec->terminal.input = spec->terminal.output = spec->terminal.errors = true;
    }
    spec->interactive = false;
    return 0;
}

static int check_batch(struct check *check)
{
    struct spec *spec = check->spec;
    struct strv names = {0};
    struct array array = {0};

    if (spec->array && array_parse(spec->array, &array, check->err) < 0)
        return refuse_value(check, &spec->array, spec->array);
    free(array.indexes);
    if (spec->job_file && array.count * strlen(spec->job_file) > MAX_ARRAY_JOB_FILES_MIB * MIB)
        return error_invalid(check->err,
                             "%s: the members of an array have at most %d MiB of it together.",
                             MENTION(check, &spec->job_file), MAX_ARRAY_JOB_FILES_MIB);
    if (spec->timeout_ms == 0)
        return error_invalid(check->err, "%s would end the job at once. Leave it out for no limit.",
                             MENTION(check, &spec->timeout_ms));
    for (size_t i = 0; i < spec->after.count; i++) {
        auto_strv struct strv several = strv_split(spec->after.items[i], ", \n");

        /* An empty one is kept and refused later: it is a variable that was not set. */
        for (size_t j = 0; j < several.count || j == 0; j++)
            strv_add(&names, several.count ? several.items[j] : "");
    }
    strv_clear(&spec->after);
    spec->after = names;
    if (names.count > SPEC_MAX_DEPENDENCIES)
        return error_invalid(check->err, "%s: the most is %d.", MENTION(check, &spec->after),
                             SPEC_MAX_DEPENDENCIES);
    return 0;
}

static int check_scheduling(struct check *check)
{
    const struct spec *spec = check->spec;
    const struct strv *selectors = &spec->resources.node_selectors,
                      *tolerations = &spec->resources.tolerations;
    struct taint toleration;

    if (spec->preemptible && spec->never_preemptible)
        return error_invalid(check->err, "%s and %s contradict each other.",
                             MENTION(check, &spec->preemptible),
                             MENTION(check, &spec->never_preemptible));
    if (spec->resources.nodes == 0)
        return error_invalid(check->err, "%s: a job needs at least one.",
                             MENTION(check, &spec->resources.nodes));
    if (selectors->count > MAX_SELECTORS || tolerations->count > MAX_SELECTORS)
        return error_invalid(
            check->err, "%s: the most is %d.",
            MENTION(check, selectors->count > MAX_SELECTORS ? selectors : tolerations),
            MAX_SELECTORS);
    for (size_t i = 0; i < selectors->count; i++)
        if (selector_match(selectors->items[i], NULL, check->err) < 0)
            return refuse_value(check, selectors, selectors->items[i]);
    for (size_t i = 0; i < tolerations->count; i++)
        if (toleration_parse(tolerations->items[i], &toleration, check->err) < 0)
            return refuse_value(check, tolerations, tolerations->items[i]);
    return 0;
}

static int check_sizing(struct check *check)
{
    const struct spec *spec = check->spec;
    const int64_t *ceiling = spec->most_gpu_bytes != UNSET      ? &spec->most_gpu_bytes
                             : spec->most_memory_bytes != UNSET ? &spec->most_memory_bytes
                                                                : NULL;

    if (ceiling && !spec->auto_size)
        return error_invalid(check->err, "%s needs %s.", MENTION(check, ceiling),
                             MENTION(check, &spec->auto_size));
    if (spec->idle_timeout_ms == 0)
        return error_invalid(check->err, "%s would suspend the job at once. Leave it out for none.",
                             MENTION(check, &spec->idle_timeout_ms));
    if (check_size(check, &spec->most_gpu_bytes) < 0)
        return error_result(check->err);
    return check_size(check, &spec->most_memory_bytes);
}

static int check_task(struct check *check)
{
    const struct call *task = &check->spec->task;
    char *const *texts[] = {&task->name, &task->key, &task->cache_key};

    for (size_t i = 0; i < ARRAY_LEN(texts); i++)
        if (*texts[i] && (!**texts[i] || strlen(*texts[i]) > MAX_TASK_TEXT_LENGTH))
            return error_invalid(check->err, "%s has 1 to %d bytes.", MENTION(check, texts[i]),
                                 MAX_TASK_TEXT_LENGTH);
    if (!task->name && (task->key || task->cache_key || task->blobs.count))
        return error_invalid(check->err, "a task needs %s.", MENTION(check, &task->name));
    if (task->name && check->spec->array)
        return error_invalid(check->err, "a task cannot have %s.",
                             MENTION(check, &check->spec->array));
    return 0;
}

int spec_check(struct spec *spec, enum spec_naming naming, struct error *err)
{
    struct check check = {spec, naming, err};

    if (spec->name && spec_check_name(spec->name, err) < 0)
        return error_blame(err, "name");
    if (check_resources(&check) < 0 || check_env(&check) < 0 || check_command(&check) < 0 ||
        check_container(&check) < 0 || check_ports(&check) < 0 || settle_type(&check) < 0 ||
        check_batch(&check) < 0 || check_scheduling(&check) < 0 || check_sizing(&check) < 0 ||
        check_task(&check) < 0 || check_cluster(&check) < 0)
        return error_blame(err, "%s",
                           check.blamed ? field_at(spec, check.blamed)->path : "resources.gpu");
    if (spec->grace_period_ms == UNSET)
        spec->grace_period_ms = SPEC_DEFAULT_GRACE_MS;
    return 0;
}

int spec_check_resources(struct spec *spec, struct error *err)
{
    return check_resources(&(struct check){spec, SPEC_BY_FLAG, err});
}

int spec_check_what_runs(const struct spec *spec, struct error *err)
{
    if (!spec->image && !spec->command.count)
        return error_invalid(err,
                             "there is no command and no image to run. Put a command after --, as "
                             "in: -- python train.py, or add --image, or give the project a "
                             "default: gpuslice project update %s --default-image IMAGE",
                             spec->project);
    if (!spec->image && spec->volumes.count) {
        error_set(err, true, EINVAL,
                  "a volume needs an image. Without one, the job sees all of your files anyway.");
        return error_blame(err, "volumes");
    }
    return 0;
}
