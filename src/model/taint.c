/* Taints and tolerations. */
#include "model/label.h"

#include <stdio.h>
#include <strings.h>

static const char *const effect_names[] = {"", "PreferNoSchedule", "NoSchedule", "NoExecute"};

const char *taint_effect_name(enum taint_effect effect)
{
    return effect_names[effect];
}

/* A `value` of NULL is any value. */
static int fill(struct taint *taint, const char *key, const char *value, const char *effect,
                struct error *err)
{
    *taint = (struct taint){.any_value = !value};
    while (taint->effect < ARRAY_LEN(effect_names) &&
           strcasecmp(effect ? effect : "", effect_names[taint->effect]) != 0)
        taint->effect++;
    if (taint->effect == ARRAY_LEN(effect_names))
        return error_invalid(err, "the effect is NoSchedule, PreferNoSchedule or NoExecute.");
    if (((*key || value) && label_check_key(key, err) < 0) ||
        (value && label_check_value(value, err) < 0))
        return error_result(err);
    snprintf(taint->key, sizeof(taint->key), "%s", key);
    snprintf(taint->value, sizeof(taint->value), "%s", value ? value : "");
    return 0;
}

static int parse_short(const char *text, struct taint *taint, struct error *err)
{
    auto_free char *copy = xstrdup(text);
    char *effect = copy, *value = strsep(&effect, ":"), *key = strsep(&value, "=");

    if (!*key)
        return label_check_key(key, err);
    return fill(taint, text_equal(key, "*") ? "" : key, value, effect, err);
}

int taint_parse(const char *text, struct taint *ret_taint, struct error *err)
{
    if (parse_short(text, ret_taint, err) < 0)
        return error_result(err);
    if (!ret_taint->key[0] || ret_taint->effect == TAINT_ANY_EFFECT)
        return error_invalid(err, "expected KEY=VALUE:EFFECT, as in team=vision:NoSchedule.");
    return 0;
}

int toleration_parse(const char *text, struct taint *ret_toleration, struct error *err)
{
    if (!strchr(text, ',') && !text_after(text, "operator="))
        return parse_short(text, ret_toleration, err);

    auto_strv struct strv pairs = strv_split(text, ", ");
    const char *key = strv_getenv(&pairs, "key"), *value = strv_getenv(&pairs, "value");
    const char *test = strv_getenv(&pairs, "operator"), *effect = strv_getenv(&pairs, "effect");
    bool exists = test && strcasecmp(test, "Exists") == 0;

    if (pairs.count != 0U + !!key + !!value + !!test + !!effect ||
        (test && !exists && strcasecmp(test, "Equal") != 0))
        return error_invalid(err,
                             "expected key=, value=, effect= and operator=Equal or Exists. For "
                             "several tolerations, repeat the flag.");
    if (exists && value && *value)
        return error_invalid(err, "the operator Exists takes no value.");
    return fill(ret_toleration, key ? key : "", exists ? NULL : value ? value : "", effect, err);
}

static bool tolerates(const struct taint *toleration, const struct taint *taint)
{
    return (!toleration->key[0] || text_equal(toleration->key, taint->key)) &&
           (toleration->any_value || text_equal(toleration->value, taint->value)) &&
           (toleration->effect == TAINT_ANY_EFFECT || toleration->effect == taint->effect);
}

const char *taint_untolerated(const struct strv *taints, const struct strv *tolerations,
                              enum taint_effect least)
{
    for (size_t i = 0; i < taints->count; i++) {
        struct taint taint = {0}, toleration = {0};
        struct error ignored;
        bool harmless = taint_parse(taints->items[i], &taint, &ignored) < 0 || taint.effect < least;

        for (size_t j = 0; j < tolerations->count && !harmless; j++)
            harmless = toleration_parse(tolerations->items[j], &toleration, &ignored) == 0 &&
                       tolerates(&toleration, &taint);
        if (!harmless)
            return taints->items[i];
    }
    return NULL;
}
