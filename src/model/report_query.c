/* Reading a report's period, keys and prices. */
#include "base/clock.h"
#include "model/gpu_model.h"
#include "model/report.h"

#include <ctype.h>
#include <strings.h>
#include <time.h>

#define DEFAULT_SINCE "30d"
#define DEFAULT_KEYS "project,user,name"
#define MAX_PRICE 1e9
#define DIGITS "0123456789"

#define refuse(err, parameter, text, format, ...)                                           \
    (error_set(err, true, EINVAL, "%s %.100s: " format, parameter, *(text) ? text : "\"\"", \
               ##__VA_ARGS__),                                                              \
     error_blame(err, "%s", parameter))

/* "Z", " UTC", "+05:30", "-0800" or nothing. A URL's unescaped plus arrives as a space. */
static bool read_offset(const char *text, int64_t *ret_ms)
{
    struct tm zone = {0};
    const char *rest = text + strspn(text, " ");
    struct word offset = word_format("%s%s", rest > text && isdigit(*rest & 0xff) ? "+" : "", rest);

    *ret_ms = 0;
    if (!*rest || strcasecmp(rest, "Z") == 0 || strcasecmp(rest, "UTC") == 0)
        return true;
    rest = strptime(offset.text, "%z", &zone);
    *ret_ms = zone.tm_gmtoff * 1000;
    return rest && !*rest && labs(zone.tm_gmtoff) < DAY_MS / 1000;
}

static bool read_date(const char *text, int64_t *ret_ms)
{
    static const char *const forms[] = {"%Y-%m-%dT%H:%M:%S",
                                        "%Y-%m-%dt%H:%M:%S",
                                        "%Y-%m-%d %H:%M:%S",
                                        "%Y-%m-%dT%H:%M",
                                        "%Y-%m-%d %H:%M",
                                        "%Y-%m-%d",
                                        "%Y-%m"};

    for (size_t i = 0; i < ARRAY_LEN(forms); i++) {
        struct tm parts = {.tm_mday = 1};
        const char *rest = strptime(text, forms[i], &parts);
        bool has_time = strstr(forms[i], "%H");
        int64_t offset_ms = 0;

        if (!rest)
            continue;
        if (text_ends_with(forms[i], "%S") && *rest == '.')
            rest += 1 + strspn(rest + 1, DIGITS);
        if (has_time ? !read_offset(rest, &offset_ms) : *rest != '\0')
            return false;

        int day = parts.tm_mday;

        /* timegm makes 2 March of 30 February, and the next minute of a leap second. */
        parts.tm_sec = (int)min_i64(parts.tm_sec, 59);
        *ret_ms = max_i64(0, timegm(&parts) * 1000LL - offset_ms);
        return parts.tm_mday == day && strspn(text, DIGITS) == strlen("2026");
    }
    return false;
}

int report_read_time(const char *parameter, const char *text, int64_t now_ms, int64_t *ret_ms,
                     struct error *err)
{
    int64_t today_ms = now_ms / DAY_MS * DAY_MS, ago_ms;
    struct error ignored;

    if (strcasecmp(text, "now") == 0)
        *ret_ms = now_ms;
    else if (strcasecmp(text, "today") == 0)
        *ret_ms = today_ms;
    else if (strcasecmp(text, "yesterday") == 0)
        *ret_ms = today_ms - DAY_MS;
    /* A plain number would be seconds, which nobody means here. */
    else if (text[strspn(text, DIGITS ".")] &&
             quantity_parse_duration(text, &ago_ms, &ignored) == 0)
        *ret_ms = max_i64(0, now_ms - ago_ms);
    else if (!read_date(text, ret_ms))
        return refuse(err, parameter, text,
                      "expected a time ago in days or hours (7d, 12h; at most 3650d), a date "
                      "(2026-12-01), or a time (2026-12-01T08:00:00+01:00).");
    return 0;
}

static int64_t grain_at(int64_t ms, int64_t now_ms)
{
    return ms < report_hourly_since(now_ms) ? DAY_MS : HOUR_MS;
}

int report_read_period(struct report_query *query, const char *since, const char *until,
                       int64_t now_ms, struct error *err)
{
    int64_t since_ms = 0, until_ms = now_ms;

    if (until && report_read_time("until", until, now_ms, &until_ms, err) < 0)
        return error_result(err);
    if (report_read_time("since", since ? since : DEFAULT_SINCE,
                         since ? now_ms : min_i64(until_ms, now_ms), &since_ms, err) < 0)
        return error_result(err);
    if (since && since_ms > now_ms)
        return refuse(err, "since", since, "that is in the future. It is now %.16s in UTC.",
                      clock_format(now_ms).text);
    if (until && since_ms >= until_ms)
        return refuse(err, "until", until,
                      "the period must end after its start, which is %.16s in UTC. A date means "
                      "the start of that day.",
                      clock_format(since_ms).text);
    if (until_ms >= now_ms)
        until_ms = now_ms + HOUR_MS;
    query->since_ms = since_ms - since_ms % grain_at(since_ms, now_ms);
    query->until_ms = max_i64(until_ms - until_ms % grain_at(until_ms, now_ms),
                              query->since_ms + grain_at(since_ms, now_ms));
    return 0;
}

static const char *const key_names[REPORT_N_KEYS][2] = {
    [REPORT_DAY] = {"day", "date"},    [REPORT_PROJECT] = {"project", "team"},
    [REPORT_USER] = {"user", "owner"}, [REPORT_NAME] = {"name", "job"},
    [REPORT_MODEL] = {"model", "gpu"},
};

const char *report_key_name(enum report_key key)
{
    return key_names[key][0];
}

static bool is_by(const struct report_query *query, enum report_key key)
{
    for (size_t i = 0; i < query->n_by; i++)
        if (query->by[i] == key)
            return true;
    return false;
}

static enum report_key key_named(const char *word)
{
    for (enum report_key key = 0; key < REPORT_N_KEYS; key++)
        for (size_t i = 0; i < ARRAY_LEN(key_names[key]); i++)
            if (strcasecmp(word, key_names[key][i]) == 0 ||
                strcasecmp(word, word_format("%ss", key_names[key][i]).text) == 0)
                return key;
    return REPORT_N_KEYS;
}

int report_read_keys(struct report_query *query, const char *text, struct error *err)
{
    const char *list = text ? text : DEFAULT_KEYS;
    auto_strv struct strv words = strv_split(list, ", ");

    for (size_t i = 0; i == 0 || i < words.count; i++) {
        enum report_key key = words.count ? key_named(words.items[i]) : REPORT_N_KEYS;

        if (key == REPORT_N_KEYS)
            return refuse(err, "by", list,
                          "expected any of project, user, name, model and day, with commas "
                          "between them.");
        if (!is_by(query, key))
            query->by[query->n_by++] = key;
    }
    return 0;
}

static bool read_amount(const char *text, int64_t *ret_micros)
{
    char *end;
    double amount = strtod(text, &end);

    if (text[strspn(text, DIGITS ". ")] || end == text || end[strspn(end, " ")] ||
        amount > MAX_PRICE)
        return false;
    *ret_micros = (int64_t)(amount * 1e6 + 0.5);
    return true;
}

static int add_price(struct report_query *query, const char *text, struct error *err)
{
    const char *sign = strchr(text, '=');
    struct price price = {0};

    if (sign)
        price.model = gpu_model_canonical(word_format("%.*s", (int)(sign - text), text).text);
    if ((sign && !*price.model.text) || !read_amount(sign ? sign + 1 : text, &price.micros))
        return refuse(err, "price", text,
                      "expected the price of a GPU-hour, with a decimal point and no currency: "
                      "2.50, or A100=3.20 for one model.");
    for (size_t i = 0; i < query->n_prices; i++)
        if (strcasecmp(query->prices[i].model.text, price.model.text) == 0)
            return refuse(err, "price", text, "there is a price for %s already.",
                          sign ? price.model.text : "all other models");
    if (query->n_prices == REPORT_MAX_PRICES)
        return refuse(err, "price", text, "a report takes at most %d prices.", REPORT_MAX_PRICES);
    query->prices[query->n_prices++] = price;
    return 0;
}

int report_add_prices(struct report_query *query, const char *text, struct error *err)
{
    auto_strv struct strv pieces = strv_split(text, ",");
    bool is_list = pieces.count > 1;

    /* Or the decimal comma of A100=3,20 would set two prices. */
    for (size_t i = 1; i < pieces.count; i++)
        is_list &= strchr(pieces.items[i], '=') != NULL;
    if (!is_list)
        return add_price(query, text, err);
    for (size_t i = 0; i < pieces.count; i++)
        if (add_price(query, pieces.items[i], err) < 0)
            return error_result(err);
    return 0;
}
