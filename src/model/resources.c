#include "model/resources.h"

#include "model/gpu_model.h"
#include "model/label.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>

#define FORMS "2, 0.25, 25%, 8Gi, A100:2, A100:0.5 or H100:3g.40gb"

static int set_number(int64_t *slot, int64_t value, const char *what, struct error *err)
{
    if (*slot != UNSET && *slot != value)
        return error_invalid(err, "the GPU %s is already given as something else.", what);
    *slot = value;
    return 0;
}

static int set_text(char **slot, const char *value, const char *what, struct error *err)
{
    if (*slot && !text_equal(*slot, value))
        return error_invalid(err, "the GPU %s is already given as %s.", what, *slot);
    replace_string(slot, xstrdup(value));
    return 0;
}

static struct word trimmed(const char *text, size_t length)
{
    for (; length && isspace((unsigned char)*text); length--)
        text++;
    while (length && isspace((unsigned char)text[length - 1]))
        length--;
    return word_format("%.*s", (int)length, text);
}

static bool is_mig_profile(const char *text)
{
    size_t digits = strspn(text, "0123456789");

    return digits && tolower((unsigned char)text[digits]) == 'g' && text[digits + 1] == '.';
}

static int parse_count_or_portion(struct gpu_request *request, int64_t thousandths,
                                  struct error *err)
{
    int64_t devices = (thousandths + PORTION_WHOLE - 1) / PORTION_WHOLE;

    if (thousandths % PORTION_WHOLE == 0)
        return set_number(&request->count, devices, "count", err);
    if (thousandths < PORTION_WHOLE)
        return set_number(&request->portion.request, thousandths, "portion", err);
    return error_invalid(err,
                         "a fraction must lie within one GPU. Try --gpu %" PRId64 ", or a part of "
                         "each with --gpu-devices-request %" PRId64 " --gpu-portion-request %s.",
                         devices, devices, quantity_format_thousandths(thousandths / devices).text);
}

static int parse_amount(struct gpu_request *request, struct word amount, struct error *err)
{
    const char *unit = amount.text + strspn(amount.text, "+-0123456789. ");
    int64_t value;
    int result;

    if (is_mig_profile(amount.text)) {
        for (char *c = amount.text; *c; c++)
            *c = (char)tolower((unsigned char)*c);
        return set_text(&request->mig_profile, amount.text, "MIG profile", err);
    }
    if (unit == amount.text)
        return error_invalid(err, "expected a value such as %s.", FORMS);
    if (*unit == '/')
        return error_invalid(err, "write a portion as a decimal, such as 0.25.");
    if (*unit && strchr("KMGTkmgt", *unit)) {
        result = quantity_parse_bytes(amount.text, &value, err);
        return result < 0 ? result
                          : set_number(&request->memory_bytes.request, value, "memory", err);
    }
    result = quantity_parse_thousandths(amount.text, &value, err);
    return result < 0 ? result : parse_count_or_portion(request, value, err);
}

/* What a script prints when its sum went wrong, or a template for a value that it lacks. */
static bool is_no_value(const char *text)
{
    static const char *const words[] = {"nan",  "inf",       "infinity", "null",
                                        "none", "undefined", "true",     "false"};

    for (size_t i = 0; i < ARRAY_LEN(words); i++)
        if (strcasecmp(text, words[i]) == 0)
            return true;
    return false;
}

int gpu_request_parse(struct gpu_request *request, const char *text, struct error *err)
{
    if (strlen(text) > GPU_MODEL_MAX_LENGTH)
        return error_invalid(err, "too long. Expected a value such as %s.", FORMS);

    struct word all = trimmed(text, strlen(text));
    const char *colon = strchr(all.text, ':');

    if (!colon && (!isalpha((unsigned char)all.text[0]) || is_no_value(all.text)))
        return parse_amount(request, all, err);

    struct word model = trimmed(all.text, strcspn(all.text, ":"));

    if (!*model.text)
        return error_invalid(err, "expected a model before the colon, as in A100:2.");

    int result = set_text(&request->model, gpu_model_canonical(model.text).text, "model", err);

    if (result < 0 || !colon)
        return result;
    return parse_amount(request, trimmed(colon + 1, strlen(colon + 1)), err);
}

static struct word format_share(const struct gpu_request *request, bool limit)
{
    if (request->mig_profile)
        return word_format("%s", request->mig_profile);
    if (request->portion.request != UNSET)
        return quantity_format_thousandths(limit ? bounds_ceiling(request->portion)
                                                 : request->portion.request);
    return quantity_format_bytes(limit ? bounds_ceiling(request->memory_bytes)
                                       : request->memory_bytes.request);
}

static struct word with_model(const struct gpu_request *request, struct word amount)
{
    return request->model ? word_format("%s:%s", request->model, amount.text) : amount;
}

struct word gpu_request_summary(const struct gpu_request *request)
{
    if (request->count <= 0)
        return word_format("-");
    if (gpu_request_is_whole(request))
        return with_model(request, word_format("%" PRId64, request->count));

    struct word share = format_share(request, false), limit = format_share(request, true);

    if (!text_equal(share.text, limit.text))
        share = word_format("%s-%s", share.text, limit.text);
    share = with_model(request, share);
    return request->count == 1 ? share
                               : word_format("%" PRId64 " x %s", request->count, share.text);
}

struct word gpu_request_flags(const struct gpu_request *request)
{
    bool whole = gpu_request_is_whole(request);
    struct word count = word_format("%" PRId64, request->count);
    auto_buf struct buf flags = {0};

    buf_puts(&flags, "--gpu ");
    text_add_shell_word(&flags,
                        with_model(request, whole ? count : format_share(request, false)).text);
    if (!whole && request->count > 1)
        buf_printf(&flags, " --gpu-devices-request %s", count.text);
    return word_format("%s", flags.data);
}

struct bounds gpu_request_mib(const struct gpu_request *request, int64_t usable_mib)
{
    if (request->portion.request != UNSET)
        return (struct bounds){request->portion.request * usable_mib / PORTION_WHOLE,
                               bounds_ceiling(request->portion) * usable_mib / PORTION_WHOLE};
    return (struct bounds){
        (request->memory_bytes.request + MIB - 1) / MIB,
        min_i64((bounds_ceiling(request->memory_bytes) + MIB - 1) / MIB, usable_mib)};
}

struct extended extended_parse(const char *text)
{
    struct extended extended = {.count = 1};
    size_t length = strcspn(text, "=");
    struct error ignored;

    snprintf(extended.name, sizeof(extended.name), "%.*s", (int)length, text);
    if (length >= sizeof(extended.name) || !strchr(extended.name, '/') ||
        label_check_key(extended.name, &ignored) < 0 ||
        (text[length] && !text_to_count(text + length + 1, &extended.count)) ||
        extended.count > INT32_MAX)
        extended.count = 0;
    return extended;
}
