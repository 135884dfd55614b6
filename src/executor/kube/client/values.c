#include "executor/kube/client/values.h"

#include "model/quantity.h"

#include <time.h>

int64_t kube_time_ms(const char *text)
{
    struct tm parts = {0}, zone = {0};
    const char *rest = strptime(text, "%Y-%m-%dT%H:%M:%S", &parts);
    int64_t ms = 0;

    if (rest && *rest == '.')
        for (int worth = 100; *++rest >= '0' && *rest <= '9'; worth /= 10)
            ms += (int64_t)(*rest - '0') * worth;
    if (!rest || !strptime(rest, "%z", &zone))
        return -1;
    return max_i64(-1, (timegm(&parts) - zone.tm_gmtoff) * 1000 + ms);
}

static long double worth_of(const char *suffix)
{
    static const char letters[] = "num kMGTPE";
    const char *letter = strchr(letters, *suffix == 'K' ? 'k' : *suffix ? *suffix : ' ');
    long double step = *suffix && suffix[1] == 'i' ? 1024 : 1000, worth = 1;

    if (!letter)
        return 0;
    for (const char *at = strchr(letters, ' '); at != letter; at += at < letter ? 1 : -1)
        worth = at < letter ? worth * step : worth / step;
    return worth;
}

int64_t kube_quantity(const json_t *value, int64_t scale)
{
    char *suffix = NULL;
    long double amount = strtold(json_is_string(value) ? json_string_value(value) : "", &suffix);

    amount *= worth_of(suffix) * (long double)scale;
    if (!(amount > 0))
        return 0;
    /* The margin keeps a decimal that binary cannot hold from rounding up. */
    return amount < QUANTITY_MAX_BYTES ? (int64_t)(amount + 0.999999L) : QUANTITY_MAX_BYTES;
}

void kube_add_parameter(struct buf *path, const char *name, const char *value)
{
    buf_printf(path, "%c%s=", strchr(buf_text(path), '?') ? '&' : '?', name);
    for (; *value; value++) {
        if (strchr(TEXT_ALPHANUMERIC "-._~", *value))
            buf_add(path, value, 1);
        else
            buf_printf(path, "%%%02X", (unsigned char)*value);
    }
}

const char *kube_text_of(const json_t *map, const char *key)
{
    const char *text = json_string_value(json_object_get(map, key));

    return text ? text : "";
}

json_t *kube_find(const json_t *list, const char *key, const char *text)
{
    for (size_t i = 0; i < json_array_size(list); i++)
        if (text_equal(json_text_at(json_array_get(list, i), key), text))
            return json_array_get(list, i);
    return NULL;
}

json_t *kube_parse(const char *text, size_t length)
{
    return json_loadb(text ? text : "", length, JSON_ALLOW_NUL, NULL);
}
