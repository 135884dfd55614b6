#include "model/project.h"

#include "model/image.h"
#include "model/spec.h"

#include <strings.h>

#define MAX_USERS 10000
#define MAX_USER_LENGTH 256

/* For the GPU, CPU and memory in turn. A key may leave out its unit, and then takes text. */
static const char *const units[] = {"", "_millis", "_bytes"};

static const struct policy_amount {
    const char *key;
    enum resource unit;
    size_t offset;
} policy_amounts[] = {
    {"default_cpu", RESOURCE_CPU, offsetof(struct policy, default_cpu_millis)},
    {"default_memory", RESOURCE_MEMORY, offsetof(struct policy, default_memory_bytes)},
    {"default_disk", RESOURCE_MEMORY, offsetof(struct policy, default_disk_bytes)},
    {"max_gpu", RESOURCE_GPU, offsetof(struct policy, max.of[RESOURCE_GPU])},
    {"max_cpu", RESOURCE_CPU, offsetof(struct policy, max.of[RESOURCE_CPU])},
    {"max_memory", RESOURCE_MEMORY, offsetof(struct policy, max.of[RESOURCE_MEMORY])},
    {"max_disk", RESOURCE_MEMORY, offsetof(struct policy, max_disk_bytes)},
};

/* What the server adds when it shows a project. */
static const char *const status_keys[] = {"quota", "use",       "fair_share", "borrowed", "waiting",
                                          "users", "workloads", "warnings",   "exposed"};

struct project project_empty(void)
{
    return (struct project){.quota = {{UNSET, UNSET, UNSET}},
                            .limit = {{UNSET, UNSET, UNSET}},
                            .weight = PROJECT_WEIGHT_ONE,
                            .max_priority = UNSET,
                            .idle_timeout_ms = UNSET,
                            .policy = policy_empty()};
}

static bool takes_back(const json_t *value)
{
    const char *text = json_string_value(value);

    return json_is_null(value) || (text && (!*text || strcasecmp(text, "none") == 0));
}

static char *text_of(const json_t *value)
{
    return json_is_string(value) ? xstrdup(json_string_value(value)) : json_compact(value);
}

static int read_name(struct project *project, const char *name, struct error *err)
{
    if (!name)
        return error_invalid(err, "expected a string.");
    if (project->name && !text_equal(project->name, name))
        return error_invalid(err, "a project cannot be renamed.");
    replace_string(&project->name, xstrdup(name));
    return spec_check_name(name, err);
}

static int read_image(struct project *project, const json_t *value, struct error *err)
{
    replace_string(&project->default_image, takes_back(value) ? NULL : text_of(value));
    return project->default_image ? image_check(project->default_image, err) : 0;
}

static int read_amount(enum resource resource, bool in_units, const json_t *value, int64_t *slot,
                       struct error *err)
{
    static int (*const parsers[])(const char *, int64_t *, struct error *) = {
        quantity_parse_thousandths, quantity_parse_cpu, quantity_parse_bytes};
    auto_free char *text = text_of(value);

    *slot = UNSET;
    if (takes_back(value))
        return 0;
    if (in_units)
        return text_to_count(text, slot) &&
                       *slot <=
                           (resource == RESOURCE_CPU ? QUANTITY_MAX_CPU_MILLIS : QUANTITY_MAX_BYTES)
                   ? 0
                   : error_invalid(err, "expected a whole number.");
    if (parsers[resource](text, slot, err) < 0)
        return error_result(err);
    if (resource == RESOURCE_GPU)
        *slot *= ONE_GPU / PORTION_WHOLE;
    return 0;
}

static int read_weight(struct project *project, const json_t *value, struct error *err)
{
    auto_free char *text = text_of(value);

    project->weight = PROJECT_WEIGHT_ONE;
    if (!takes_back(value) && quantity_parse_thousandths(text, &project->weight, err) < 0)
        return error_invalid(err, "expected a number such as 1, 3 or 0.5.");
    return 0;
}

static int read_max_priority(struct project *project, const json_t *value, struct error *err)
{
    auto_free char *text = text_of(value);

    project->max_priority = UNSET;
    if (!takes_back(value) &&
        (!text_to_count(text, &project->max_priority) || project->max_priority > SPEC_MAX_PRIORITY))
        return error_invalid(err, "expected a priority from 0 to %d.", SPEC_MAX_PRIORITY);
    return 0;
}

static int read_idle_timeout(struct project *project, bool in_units, const json_t *value,
                             struct error *err)
{
    auto_free char *text = text_of(value),
                   *duration = xasprintf("%s%s", text, in_units ? "ms" : "");

    project->idle_timeout_ms = UNSET;
    if (takes_back(value))
        return 0;
    if (quantity_parse_duration(duration, &project->idle_timeout_ms, err) < 0)
        return error_result(err);
    return project->idle_timeout_ms ? 0
                                    : error_invalid(err, "expected a time such as 30m, or none.");
}

/* Takes a list of names, or names joined by commas. A sign of 0 replaces, 1 adds and -1 removes. */
static int read_users(struct strv *users, int sign, const json_t *value, struct error *err)
{
    auto_strv struct strv named = json_is_string(value) && !takes_back(value)
                                      ? strv_split(json_string_value(value), ", ")
                                      : (struct strv){0};

    if (!json_is_string(value) && !json_is_null(value) && !json_to_strv(value, &named))
        return error_invalid(err, "expected a list of user names.");
    if (named.count + (sign > 0 ? users->count : 0) > MAX_USERS)
        return error_invalid(err, "the most is %d users.", MAX_USERS);
    if (!sign)
        strv_clear(users);
    for (size_t i = 0; i < named.count; i++) {
        const char *name = named.items[i];

        if (!*name || strlen(name) > MAX_USER_LENGTH || !text_is_utf8(name))
            return error_invalid(err, "\"%.100s\" is no user's name.", name);
        if (!strv_remove(users, name) && sign < 0)
            return error_invalid(err, "%s is not a member.", name);
        if (sign >= 0)
            strv_add(users, name);
    }
    return 0;
}

static int read_switch(const json_t *value, bool *slot, struct error *err)
{
    auto_free char *text = text_of(value);

    *slot = text_equal(text, "true");
    return *slot || takes_back(value) || text_equal(text, "false")
               ? 0
               : error_invalid(err, "expected true or false.");
}

static int read_text(const json_t *value, char **slot, struct error *err)
{
    replace_string(slot, takes_back(value) ? NULL : text_of(value));
    return json_is_null(value) || json_is_string(value) || json_is_number(value)
               ? 0
               : error_invalid(err, "expected a string.");
}

static int read_max_nodes(const json_t *value, int64_t *slot, struct error *err)
{
    auto_free char *text = text_of(value);

    *slot = UNSET;
    if (!takes_back(value) &&
        (!text_to_count(text, slot) || !*slot || *slot > MAX_NODES_PER_WORKLOAD))
        return error_invalid(err, "expected a number from 1 to %d.", MAX_NODES_PER_WORKLOAD);
    return 0;
}

static int refuse_key(const char *key, struct error *err)
{
    struct project empty = project_empty();
    auto_json json_t *all = project_to_json(&empty);
    struct suggestion suggestion = {.typed = key};
    const char *known;
    json_t *value;

    json_object_foreach(all, known, value)
        suggestion_offer(&suggestion, known);
    if (suggestion.best)
        return error_invalid(err, "a project has no such field. Did you mean \"%s\"?",
                             suggestion.best);
    return error_invalid(err, "a project has no such field.");
}

static int read_policy_key(struct policy *policy, const char *key, const json_t *value,
                           struct error *err)
{
    for (size_t i = 0; i < ARRAY_LEN(policy_amounts); i++) {
        const struct policy_amount *amount = &policy_amounts[i];
        const char *unit = text_after(key, amount->key);

        if (unit && (!*unit || text_equal(unit, units[amount->unit])))
            return read_amount(amount->unit, *unit, value,
                               (int64_t *)((char *)policy + amount->offset), err);
    }
    if (text_equal(key, "configs_only"))
        return read_switch(value, &policy->configs_only, err);
    if (text_equal(key, "default_config"))
        return read_text(value, &policy->default_config, err);
    if (text_equal(key, "default_gpu"))
        return read_text(value, &policy->default_gpu, err);
    if (text_equal(key, "max_nodes"))
        return read_max_nodes(value, &policy->max_nodes, err);
    return refuse_key(key, err);
}

static int read_key(struct project *project, const char *key, const json_t *value,
                    struct error *err)
{
    FOR_EACH_RESOURCE(r) {
        const char *kind = text_after(key, resource_name(r));
        const char *quota = kind ? text_after(kind, "_quota") : NULL;
        const char *unit = quota ? quota : kind ? text_after(kind, "_limit") : NULL;

        if (unit && (!*unit || text_equal(unit, units[r])))
            return read_amount(r, *unit, value, &(quota ? &project->quota : &project->limit)->of[r],
                               err);
    }
    for (size_t i = 0; i < ARRAY_LEN(status_keys); i++)
        if (text_equal(key, status_keys[i]))
            return 0;
    if (text_equal(key, "name"))
        return read_name(project, json_string_value(value), err);
    if (text_equal(key, "default_image"))
        return read_image(project, value, err);
    if (text_equal(key, "weight"))
        return read_weight(project, value, err);
    if (text_equal(key, "max_priority"))
        return read_max_priority(project, value, err);
    if (text_equal(key, "idle_timeout") || text_equal(key, "idle_timeout_ms"))
        return read_idle_timeout(project, text_ends_with(key, "_ms"), value, err);
    if (text_equal(key, "default_for"))
        return read_users(&project->default_for, 0, value, err);
    if (text_equal(key, "members") || text_equal(key, "add_members") ||
        text_equal(key, "remove_members"))
        return read_users(&project->members, (*key == 'a') - (*key == 'r'), value, err);
    return read_policy_key(&project->policy, key, value, err);
}

static int check(const struct project *project, struct error *err)
{
    if (!project->name)
        return error_invalid(err, "a project needs a name.");
    FOR_EACH_RESOURCE(r) {
        int64_t quota = project->quota.of[r], limit = project->limit.of[r];

        if (quota != UNSET && text_equal(project->name, SPEC_DEFAULT_PROJECT))
            return error_invalid(err, "the quota of " SPEC_DEFAULT_PROJECT
                                      " is whatever is promised to no other "
                                      "project. To hold it to less, give it a limit.");
        if (limit != UNSET && limit < quota)
            return error_invalid(err, "the limit of %s is below the quota of %s.",
                                 amount_phrase(r, limit).text, amount_phrase(r, quota).text);
    }
    for (size_t i = 0; i < project->default_for.count && project->members.count; i++)
        if (!strv_contains(&project->members, project->default_for.items[i]))
            return error_invalid(err,
                                 "the project is the default of %s, who must then be a member.",
                                 project->default_for.items[i]);
    return policy_check(&project->policy, err);
}

int project_read(struct project *project, const json_t *document, struct error *err)
{
    bool had_members = project->members.count;
    const char *key;
    json_t *value;

    if (!json_is_object(document))
        return error_invalid(err, "a project must be a JSON object.");
    json_object_foreach((json_t *)document, key, value) {
        if (read_key(project, key, value, err) < 0) {
            error_set_prefix(err, "%.100s: ", key);
            return error_blame(err, "%s", key);
        }
    }
    if (had_members && !project->members.count && !json_at(document, "members"))
        return error_invalid(err, "a project without members is open to everybody. If you mean "
                                  "that, say --members none.");
    if (project->quota.of[RESOURCE_GPU] == UNSET &&
        !text_equal(project->name, SPEC_DEFAULT_PROJECT))
        project->quota.of[RESOURCE_GPU] = 0;
    return check(project, err);
}

static void add_policy(json_t *document, const struct policy *policy)
{
    json_put(document, "configs_only", json_boolean(policy->configs_only));
    json_put(document, "default_config", json_text(policy->default_config));
    json_put(document, "default_gpu", json_text(policy->default_gpu));
    for (size_t i = 0; i < ARRAY_LEN(policy_amounts); i++) {
        const struct policy_amount *amount = &policy_amounts[i];
        const int64_t *slot = (const int64_t *)((const char *)policy + amount->offset);

        json_put(document, word_format("%s%s", amount->key, units[amount->unit]).text,
                 amount_to_json(amount->unit, *slot));
    }
    json_put(document, "max_nodes", json_optional(policy->max_nodes));
}

json_t *project_to_json(const struct project *project)
{
    json_t *document = json_pack("{so}", "name", json_text(project->name));

    FOR_EACH_RESOURCE(r) {
        json_put(document, word_format("%s_quota%s", resource_name(r), units[r]).text,
                 amount_to_json(r, project->quota.of[r]));
        json_put(document, word_format("%s_limit%s", resource_name(r), units[r]).text,
                 amount_to_json(r, project->limit.of[r]));
    }
    json_put(document, "weight", json_real((double)project->weight / PROJECT_WEIGHT_ONE));
    json_put(document, "max_priority", json_optional(project->max_priority));
    json_put(document, "idle_timeout_ms", json_optional(project->idle_timeout_ms));
    json_put(document, "members", json_from_strv(&project->members));
    json_put(document, "default_for", json_from_strv(&project->default_for));
    json_put(document, "default_image", json_text(project->default_image));
    add_policy(document, &project->policy);
    return document;
}

struct project project_copy(const struct project *project)
{
    struct project copy = *project;

    copy.name = xstrdup(project->name);
    copy.default_image = xstrdup(project->default_image);
    copy.policy.default_config = xstrdup(project->policy.default_config);
    copy.policy.default_gpu = xstrdup(project->policy.default_gpu);
    copy.members = strv_copy(&project->members);
    copy.default_for = strv_copy(&project->default_for);
    return copy;
}

void project_clear(struct project *project)
{
    replace_string(&project->name, NULL);
    replace_string(&project->default_image, NULL);
    replace_string(&project->policy.default_config, NULL);
    replace_string(&project->policy.default_gpu, NULL);
    strv_clear(&project->members);
    strv_clear(&project->default_for);
}
