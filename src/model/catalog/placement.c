/* Where a config's jobs may run: Kubernetes' objects, and our selectors and tolerations for them.
 */
#include "model/catalog/private.h"
#include "model/label.h"

static const char *const operators[] = {"In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt", NULL};
static const char *const effects[] = {"PreferNoSchedule", "NoSchedule", "NoExecute", "", NULL};

static const struct key requirement_keys[] = {
    {"key", value_text, .required = true},
    {"operator", .choices = operators, .required = true},
    {"values", value_text, .is_list = true},
    {0},
};

static const struct key term_keys[] = {
    {"matchExpressions", .members = requirement_keys, .is_list = true},
    {0},
};

static const struct key required_keys[] = {
    {"nodeSelectorTerms", .members = term_keys, .is_list = true, .required = true},
    {0},
};

static const struct key preferred_keys[] = {
    {"preference", .members = term_keys, .required = true},
    {"weight", .least = 1, .most = 100, .required = true},
    {0},
};

static const struct key affinity_keys[] = {
    {REQUIRED_AFFINITY, .members = required_keys},
    {PREFERRED_AFFINITY, .members = preferred_keys, .is_list = true},
    {0},
};

static const struct key toleration_keys[] = {
    {"key", value_text},
    {"operator", .choices = (const char *const[]){"Equal", "Exists", NULL}},
    {"value", value_text},
    {"effect", .choices = effects},
    {"tolerationSeconds", .most = INT32_MAX},
    {0},
};

static int value_annotations(const json_t *value, json_t **ret_value, struct error *err)
{
    auto_json json_t *map = NULL;
    const char *key;
    json_t *text;

    if (value_text_map(value, &map, err) < 0)
        return error_result(err);
    json_object_foreach(map, key, text) {
        if (text_after(key, "gpuslice/"))
            return error_invalid(err, "annotations under gpuslice/ are set by gpuslice.");
        if (label_check_key(key, err) < 0)
            return error_result(err);
    }
    *ret_value = take_ptr(&map);
    return 0;
}

const struct key pod_spec_keys[] = {
    {"node_selectors", value_selectors},
    {"node_affinity", .members = affinity_keys},
    {"tolerations", value_toleration, .is_list = true},
    {"annotations", value_annotations},
    {0},
};

static int read_pairs(const char *text, json_t *map, struct error *err)
{
    auto_strv struct strv pairs = strv_split(text ?: "", ",");

    if (!pairs.count)
        return error_invalid(err, "expected an object of labels, or a list of KEY=VALUE.");
    for (size_t i = 0; i < pairs.count; i++) {
        char *wanted = pairs.items[i] + strspn(pairs.items[i], " "), *name = strsep(&wanted, "=");

        if (!wanted || text_ends_with(name, "!"))
            return error_invalid(err, "expected KEY=VALUE. Other tests go in a file, as "
                                      "pod_spec.node_affinity.");
        if (label_check_key(name, err) < 0)
            return error_result(err);
        if (json_object_get(map, name))
            return error_invalid(err, "%s is given twice.", name);
        json_object_set_new(map, name, json_text(wanted + (*wanted == '=')));
    }
    return 0;
}

/* Also as flags and workloads write them: a list of KEY=VALUE. */
int value_selectors(const json_t *value, json_t **ret_value, struct error *err)
{
    auto_json json_t *map = json_object(), *result = NULL;
    bool several = json_is_array(value);
    const char *key;
    json_t *text;

    for (size_t i = 0; i < (several ? json_array_size(value) : !json_is_object(value)); i++)
        if (read_pairs(json_string_value(several ? json_array_get(value, i) : value), map, err) < 0)
            return error_result(err);
    if (value_text_map(json_is_object(value) ? value : map, &result, err) < 0)
        return error_result(err);
    json_object_foreach(result, key, text)
        if (label_check_key(key, err) < 0 || label_check_value(json_string_value(text), err) < 0)
            return error_result(err);
    *ret_value = take_ptr(&result);
    return 0;
}

static char *toleration_text(const json_t *toleration)
{
    const char *key = json_text_at(toleration, "key"), *effect = json_text_at(toleration, "effect");
    bool any = text_equal(json_text_at(toleration, "operator"), "Exists");

    return xasprintf("%s%s%s%s%s", *key ? key : "*", any ? "" : "=",
                     json_text_at(toleration, "value"), *effect ? ":" : "", effect);
}

static int read_toleration_text(const char *text, json_t **ret_value, struct error *err)
{
    struct taint taint;

    if (toleration_parse(text, &taint, err) < 0)
        return error_result(err);
    *ret_value = json_pack("{ss* ss ss* ss*}", "key", *taint.key ? taint.key : NULL, "operator",
                           taint.any_value ? "Exists" : "Equal", "value",
                           taint.any_value ? NULL : taint.value, "effect",
                           taint.effect ? effects[taint.effect - TAINT_PREFER_NO_SCHEDULE] : NULL);
    return 0;
}

int value_toleration(const json_t *value, json_t **ret_value, struct error *err)
{
    auto_json json_t *given = NULL;

    if (json_is_string(value))
        return read_toleration_text(json_string_value(value), ret_value, err);
    if (keys_read(toleration_keys, value, &given, err) < 0)
        return error_result(err);

    const char *key = json_text_at(given, "key"), *wanted = json_text_at(given, "value");
    bool any = text_equal(json_text_at(given, "operator"), "Exists");

    if (any && *wanted)
        return error_invalid(err, "the operator Exists takes no value.");
    if (!any && !*key)
        return error_invalid(err, "without a key, the operator must be Exists.");
    if ((*key && label_check_key(key, err) < 0) || label_check_value(wanted, err) < 0)
        return error_result(err);
    *ret_value = json_object();
    keys_merge(*ret_value, given);
    return 0;
}

static int add_requirement(const json_t *requirement, struct strv *selectors, struct error *err)
{
    const char *key = json_text_at(requirement, "key"),
               *test = json_text_at(requirement, "operator");
    const json_t *values = json_at(requirement, "values");
    size_t count = json_array_size(values);
    bool exists = text_equal(test, "Exists"), bare = exists || text_equal(test, "DoesNotExist");
    bool set = text_ends_with(test, "In");
    auto_buf struct buf all = {0};

    if (label_check_key(key, err) < 0)
        return error_result(err);
    if (bare ? count != 0 : set ? count == 0 : count != 1)
        return error_invalid(err, "the operator %s takes %s.", test,
                             bare  ? "no values"
                             : set ? "one value or more"
                                   : "one value");
    for (size_t i = 0; i < count; i++) {
        const char *value = json_string_value(json_array_get(values, i));

        if (label_check_value(value, err) < 0)
            return error_result(err);
        buf_printf(&all, "%s%s", i ? "," : "", value);
    }
    if (bare)
        strv_take(selectors, xasprintf("%s%s", exists ? "" : "!", key));
    else if (set)
        strv_take(selectors, xasprintf("%s %s (%s)", key, *test == 'I' ? "in" : "notin", all.data));
    else
        strv_take(selectors, xasprintf("%s%c%s", key, *test == 'G' ? '>' : '<', all.data));
    return selector_match(selectors->items[selectors->count - 1], NULL, err) < 0 ? error_result(err)
                                                                                 : 0;
}

/* Terms are alternatives, and selectors must all hold: only lists for one key can be joined. */
static int add_alternatives(const json_t *terms, struct strv *selectors, struct error *err)
{
    auto_json json_t *joined = NULL;

    for (size_t i = 0; i < json_array_size(terms); i++) {
        const json_t *all = json_at(json_array_get(terms, i), "matchExpressions");
        const json_t *only = json_array_get(all, 0);

        if (json_array_size(all) != 1 || !text_equal(json_text_at(only, "operator"), "In") ||
            (joined && !json_equal(json_at(joined, "key"), json_at(only, "key"))))
            return error_invalid(err, "several nodeSelectorTerms must each be one In for the same "
                                      "key. For other alternatives, make a config for each.");
        if (joined)
            json_array_extend(json_at(joined, "values"), json_at(only, "values"));
        else
            joined = json_deep_copy(only);
    }
    return add_requirement(joined, selectors, err);
}

int placement_add(const json_t *holder, struct resources *resources, struct error *err)
{
    const json_t *terms = json_at(holder, "node_affinity." REQUIRED_AFFINITY ".nodeSelectorTerms");
    const json_t *requirements = json_at(json_array_get(terms, 0), "matchExpressions");
    const json_t *tolerations = json_at(holder, "tolerations");
    struct strv *selectors = &resources->node_selectors;
    const char *key;
    json_t *value;

    json_object_foreach(json_at(holder, "node_selectors"), key, value)
        strv_setenv(selectors, key, json_string_value(value));
    for (size_t i = 0; i < json_array_size(tolerations); i++)
        strv_take(&resources->tolerations, toleration_text(json_array_get(tolerations, i)));
    if (json_array_size(terms) > 1)
        return add_alternatives(terms, selectors, err) < 0 ? keys_blame(err, "node_affinity") : 0;
    for (size_t i = 0; i < json_array_size(requirements); i++)
        if (add_requirement(json_array_get(requirements, i), selectors, err) < 0)
            return keys_blame(err, "node_affinity");
    return 0;
}

void config_add_warnings(const json_t *config, struct buf *warnings)
{
    const json_t *tolerations = json_at(config, "pod_spec.tolerations");
    bool timed = false;

    for (size_t i = 0; i < json_array_size(tolerations); i++)
        timed |= json_int_at(json_array_get(tolerations, i), "tolerationSeconds") != UNSET;
    if (json_array_size(json_at(config, "pod_spec.node_affinity." PREFERRED_AFFINITY)))
        buf_join(warnings, " ", "Preferred node affinity is kept, but does not steer jobs.");
    if (timed)
        buf_join(warnings, " ", "tolerationSeconds is kept, but the toleration does not run out.");
}
