#include "model/progress.h"

#include "model/spec_json.h"

#include <strings.h>

/* Any reader of JSON holds this exactly. */
#define MAX_COUNT (INT64_C(1) << 53)

static const char *const counts[] = {"step", "total_steps", "steps_per_epoch", "epochs_completed",
                                     "best_epoch"};

static int take_count(json_t *so_far, const char *key, const json_t *value, struct error *err)
{
    double number = json_number_value(value);

    if (!json_is_number(value) || number < 0 || number > (double)MAX_COUNT ||
        number != (double)(int64_t)number)
        return error_invalid(err, "expected a whole number from 0.");
    json_object_set_new(so_far, key, json_integer((json_int_t)number));
    return 0;
}

/* A run that diverges has such a loss, and JSON has no number for it. */
static bool is_not_finite(const json_t *value)
{
    const char *text = json_string_value(value);

    if (!text)
        return json_is_null(value);
    text += *text == '-';
    return !strcasecmp(text, "nan") || !strcasecmp(text, "inf") || !strcasecmp(text, "infinity");
}

static int take_metrics(json_t *latest, const json_t *metrics, struct error *err)
{
    const char *name;
    json_t *value;

    if (!json_is_object(metrics))
        return error_invalid(err, "expected names with numbers, as in {\"train_loss\": 1.5}.");
    json_object_foreach((json_t *)metrics, name, value) {
        double number = json_number_value(value);

        if (!*name || strlen(name) > PROGRESS_MAX_NAME_LENGTH)
            return error_invalid(err, "a name has 1 to %d bytes.", PROGRESS_MAX_NAME_LENGTH);
        if (!json_is_number(value) && !is_not_finite(value))
            return error_invalid(err, "%s must be a number, or null if it is not finite.", name);
        /* The very largest would be rounded up, when stored, to what cannot be read again. */
        json_object_set_new(latest, name,
                            json_is_number(value) && number > -1e308 && number < 1e308
                                ? json_real(number)
                                : json_null());
        if (json_object_size(latest) > PROGRESS_MAX_METRICS)
            return error_invalid(err, "a job reports at most %d different ones.",
                                 PROGRESS_MAX_METRICS);
    }
    return 0;
}

static int take_message(json_t *so_far, const json_t *value, struct error *err)
{
    if (!json_is_string(value) || json_string_length(value) > PROGRESS_MAX_MESSAGE_BYTES)
        return error_invalid(err, "expected a text of at most %d bytes.",
                             PROGRESS_MAX_MESSAGE_BYTES);
    json_object_set(so_far, "message", (json_t *)value);
    return 0;
}

static int take_key(json_t *so_far, const char *key, const json_t *value, struct error *err)
{
    auto_strv struct strv known = {0};
    bool is_count = false;
    int result;

    for (size_t i = 0; i < ARRAY_LEN(counts); i++) {
        is_count |= text_equal(key, counts[i]);
        strv_add(&known, counts[i]);
    }
    strv_add(&known, "metrics");
    strv_add(&known, "message");
    if (!is_count && !text_equal(key, "metrics") && !text_equal(key, "message"))
        return spec_key_refuse(key, "", &known, err);
    if (json_is_null(value))
        return 0;
    if (is_count)
        result = take_count(so_far, key, value, err);
    else if (text_equal(key, "metrics"))
        result = take_metrics(json_at(so_far, "metrics"), value, err);
    else
        result = take_message(so_far, value, err);
    return result < 0 ? error_prefix(err, "%s: ", key) : 0;
}

static void forget_later_steps(json_t *so_far)
{
    const char *name;
    json_t *value;

    json_put(so_far, "epochs_completed", json_null());
    json_put(so_far, "best_epoch", json_null());
    /* The names stay, since they count against the limit as long as they have a history. */
    json_object_foreach(json_at(so_far, "metrics"), name, value)
        json_object_set_new(json_at(so_far, "metrics"), name, json_null());
}

int progress_apply(json_t *so_far, const json_t *report, bool *ret_went_back, struct error *err)
{
    const json_t *step = json_at(report, "step");
    const char *key;
    json_t *value;

    if (!json_is_object(report))
        return error_invalid(err, "a report must be a JSON object.");
    if (!json_object_size(so_far)) {
        for (size_t i = 0; i < ARRAY_LEN(counts); i++)
            json_put(so_far, counts[i], json_null());
        json_put(so_far, "metrics", json_object());
        json_put(so_far, "message", json_string(""));
    }
    *ret_went_back =
        json_is_number(step) && json_number_value(step) < (double)json_int_at(so_far, "step");
    if (*ret_went_back)
        forget_later_steps(so_far);
    json_object_foreach((json_t *)report, key, value)
        if (take_key(so_far, key, value, err) < 0)
            return error_blame(err, "%s", key);
    return 0;
}

double progress_percent(const json_t *progress)
{
    int64_t total = json_int_at(progress, "total_steps");

    if (total <= 0)
        return -1;
    return 100.0 * (double)min_i64(max_i64(json_int_at(progress, "step"), 0), total) /
           (double)total;
}
