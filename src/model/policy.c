#include "model/policy.h"

#include "model/field.h"

#include <inttypes.h>

struct policy policy_empty(void)
{
    return (struct policy){.default_cpu_millis = UNSET,
                           .default_memory_bytes = UNSET,
                           .default_disk_bytes = UNSET,
                           .max = {{UNSET, UNSET, UNSET}},
                           .max_disk_bytes = UNSET,
                           .max_nodes = UNSET};
}

/* NULL for a field that changes neither what a job gets nor where. */
static const char *flag_of(const struct field *field)
{
    static const char *const groups[][2] = {{"resources.gpu", "--gpu"},
                                            {"resources.cpu", "--cpu"},
                                            {"resources.memory", "--memory"},
                                            {"resources.shm", "--shm"},
                                            {"auto_size", "--auto-size"}};

    if (text_equal(field->path, "resources.gpu.view"))
        return NULL;
    if (field_is_resource(field) && strstr(field->path, "limit"))
        return field->flag;
    for (size_t i = 0; i < ARRAY_LEN(groups); i++)
        if (text_after(field->path, groups[i][0]))
            return groups[i][1];
    if (!field_is_resource(field))
        return NULL;
    return field->flag ? field->flag : field->path;
}

const char *policy_list_stated(const struct spec *stated, struct buf *flags)
{
    auto_strv struct strv listed = {0};
    const char *first = NULL;

    for (const struct field *field = spec_fields; field < spec_fields + spec_n_fields; field++) {
        const char *flag = field_is_stated(field, stated) ? flag_of(field) : NULL;

        if (!flag || strv_contains(&listed, flag))
            continue;
        strv_add(&listed, flag);
        buf_join(flags, ", ", flag);
        first = first ? first : field->path;
    }
    return first;
}

bool policy_same_resources(const struct spec *a, const struct spec *b)
{
    auto_json json_t *of_a = json_object(), *of_b = json_object();

    spec_show(a, of_a);
    spec_show(b, of_b);
    for (const struct field *field = spec_fields; field < spec_fields + spec_n_fields; field++)
        if (flag_of(field) && !field->input_only &&
            !json_equal(json_at(of_a, field->path), json_at(of_b, field->path)))
            return false;
    return true;
}

static void fill_in_request(struct bounds *bounds, int64_t value)
{
    if (bounds->request == UNSET && value != UNSET)
        bounds->request = bounds->limit == UNSET ? value : min_i64(value, bounds->limit);
}

int policy_fill_in(const struct policy *policy, const struct spec *stated, struct spec *spec,
                   struct error *err)
{
    struct resources *resources = &spec->resources;

    fill_in_request(&resources->cpu_millis, policy->default_cpu_millis);
    fill_in_request(&resources->memory_bytes, policy->default_memory_bytes);
    if (resources->disk_bytes == UNSET)
        resources->disk_bytes = policy->default_disk_bytes;
    /* A config or a task that names no GPU means none: most tasks only call others. */
    if (!policy->default_gpu || resources->gpu.count || stated->resources.gpu.count == 0 ||
        spec->config || spec->task.name)
        return 0;
    resources->gpu.count = UNSET;
    if (gpu_request_parse(&resources->gpu, policy->default_gpu, err) < 0)
        return error_result(err);
    return spec_check_resources(spec, err);
}

static void set_limit(struct bounds *bounds, int64_t max, int64_t nodes, int64_t least)
{
    if (max != UNSET && bounds->limit == UNSET)
        bounds->limit = max_i64(max_i64(least, max / nodes), bounds->request);
}

void policy_set_limits(const struct policy *policy, struct resources *resources)
{
    int64_t nodes = resources_nodes(resources);

    set_limit(&resources->cpu_millis, policy->max.of[RESOURCE_CPU], nodes, 1);
    set_limit(&resources->memory_bytes, policy->max.of[RESOURCE_MEMORY], nodes, MIB);
}

struct extent policy_extent(const struct resources *resources, int64_t gpus)
{
    return (struct extent){
        {{gpus, bounds_ceiling(resources->cpu_millis), bounds_ceiling(resources->memory_bytes)}},
        resources->disk_bytes,
        resources_nodes(resources)};
}

static struct word exactly(enum resource unit, int64_t amount)
{
    return unit == RESOURCE_MEMORY ? quantity_format_bytes(amount) : amount_format(unit, amount);
}

struct excess {
    const char *name; /* as in the flags */
    enum resource unit;
    int64_t each, max;
};

/* Of GPUs, more than one must be whole ones. */
static int64_t nearest_allowed(struct excess excess, int64_t nodes)
{
    int64_t each = excess.max / nodes;

    if (excess.unit != RESOURCE_GPU)
        return each;
    return each - each % (each > ONE_GPU ? ONE_GPU : ONE_GPU / PORTION_WHOLE);
}

static int refuse_excess(struct excess excess, int64_t nodes, const char *project,
                         struct error *err)
{
    struct word where =
        nodes > 1 ? word_format(" on each of %" PRId64 " nodes", nodes) : word_format("%s", "");
    struct word amount = text_equal(excess.name, "disk")
                             ? word_format("%s of disk", exactly(excess.unit, excess.each).text)
                             : amount_phrase(excess.unit, excess.each);

    error_set(err, true, ERANGE,
              "a request or limit of %s%s is more than one job may have in the project %s, whose "
              "--max-%s is %s. Try --%s %s, with no higher limit.",
              amount.text, where.text, project, excess.name, exactly(excess.unit, excess.max).text,
              excess.name, exactly(excess.unit, nearest_allowed(excess, nodes)).text);
    return error_blame(err, "resources.%s", excess.name);
}

int policy_check_maxima(const struct policy *policy, const char *project, struct extent wanted,
                        const struct extent *had, struct error *err)
{
    bool same_nodes = had && had->nodes == wanted.nodes;

    if (policy->max_nodes != UNSET && wanted.nodes > policy->max_nodes && !same_nodes) {
        error_set(err, true, ERANGE,
                  "--nodes %" PRId64 " is more than one job may have in the project %s. "
                  "Try --nodes %" PRId64 ".",
                  wanted.nodes, project, policy->max_nodes);
        return error_blame(err, "nodes");
    }
    FOR_EACH_RESOURCE(r) {
        struct excess excess = {resource_name(r), r, wanted.most.of[r], policy->max.of[r]};

        if (excess.max != UNSET && excess.each > excess.max / wanted.nodes &&
            !(same_nodes && had->most.of[r] == excess.each))
            return refuse_excess(excess, wanted.nodes, project, err);
    }

    struct excess disk = {"disk", RESOURCE_MEMORY, wanted.disk_bytes, policy->max_disk_bytes};

    if (disk.max != UNSET && disk.each > disk.max / wanted.nodes &&
        !(same_nodes && had->disk_bytes == disk.each))
        return refuse_excess(disk, wanted.nodes, project, err);
    return 0;
}

static int check_default(const char *name, enum resource unit, int64_t value, int64_t max,
                         struct error *err)
{
    int64_t least = unit == RESOURCE_MEMORY ? MIB : unit == RESOURCE_CPU;

    if ((max != UNSET && max < least) || (value != UNSET && value < least))
        return error_invalid(err, "--%s-%s would allow nothing. The least is %s; or say none.",
                             max != UNSET && max < least ? "max" : "default", name,
                             exactly(unit, least).text);
    if (max != UNSET && value > max)
        return error_invalid(err, "--default-%s comes to %s, which is above --max-%s %s.", name,
                             exactly(unit, value).text, name, exactly(unit, max).text);
    return 0;
}

int policy_check(const struct policy *policy, struct error *err)
{
    auto_spec struct spec spec = spec_empty();
    struct gpu_request *gpu = &spec.resources.gpu;

    if (policy->default_gpu && (gpu_request_parse(gpu, policy->default_gpu, err) < 0 ||
                                spec_check_resources(&spec, err) < 0))
        return error_prefix(err, "--default-gpu %.100s: ", policy->default_gpu);
    if (policy->default_gpu && policy->default_config)
        return error_invalid(err, "a default config says which GPU a job gets, so there can be no "
                                  "--default-gpu beside it. Set one of them to none.");

    /* What a size comes to depends on the card, so that is checked for each job. */
    int64_t gpus = gpu->portion.request == UNSET
                       ? UNSET
                       : gpu->count * gpu->portion.request * (ONE_GPU / PORTION_WHOLE);

    if (check_default("gpu", RESOURCE_GPU, gpus, policy->max.of[RESOURCE_GPU], err) < 0 ||
        check_default("cpu", RESOURCE_CPU, policy->default_cpu_millis, policy->max.of[RESOURCE_CPU],
                      err) < 0 ||
        check_default("memory", RESOURCE_MEMORY, policy->default_memory_bytes,
                      policy->max.of[RESOURCE_MEMORY], err) < 0)
        return error_result(err);
    return check_default("disk", RESOURCE_MEMORY, policy->default_disk_bytes,
                         policy->max_disk_bytes, err);
}
