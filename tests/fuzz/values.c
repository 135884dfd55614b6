/* Each word as every kind of small value: quantities, ports, selectors, taints, times and so on. */
#include "fuzz.h"

#include "model/array.h"
#include "model/document/csv.h"
#include "model/gpu_model.h"
#include "model/image.h"
#include "model/label.h"
#include "model/port.h"
#include "model/report.h"
#include "model/secret.h"
#include "model/simulation.h"
#include "model/url.h"
#include "model/volume.h"
#include "sizing/estimate/plan.h"

#define NOW_MS 1800000000000

static void as_quantity(const char *text, int (*parse)(const char *, int64_t *, struct error *),
                        struct word (*format)(int64_t))
{
    int64_t value, again;
    struct error err;

    if (!accepts(parse(text, &value, &err)))
        return;
    require(value >= 0);
    require_accepted(parse(format(value).text, &again, &err));
    require(again == value);
}

static void as_numbers(const char *text)
{
    struct array array;
    struct error err;
    int64_t count;
    double number;

    as_quantity(text, quantity_parse_cpu, quantity_format_cpu);
    as_quantity(text, quantity_parse_bytes, quantity_format_bytes);
    as_quantity(text, quantity_parse_thousandths, quantity_format_thousandths);
    as_quantity(text, quantity_parse_duration, quantity_format_duration);
    if (accepts(shape_parse_parameters(text, &count, &err)))
        require(count > 0 && count <= SHAPE_MAX_PARAMETERS && shape_typical(count).layers > 0);
    if (text_to_count(text, &count))
        require(count >= 0);
    for (const char *separator = ",;\t"; *separator; separator++)
        if (csv_read_number(text, *separator, &number) == CSV_NUMBER)
            require(number == number);
    require(array_name_length(text) <= strlen(text));
    if (!accepts(array_parse(text, &array, &err)))
        return;
    require(array.count > 0 && array.count <= ARRAY_MAX_MEMBERS && array.indexes[0] >= 0);
    for (size_t i = 1; i < array.count; i++)
        require(array.indexes[i - 1] < array.indexes[i] && array.indexes[i] <= ARRAY_MAX_INDEX);
    free(array.indexes);
}

static void as_hardware(const char *text)
{
    auto_spec struct spec spec = spec_empty();
    struct simulation simulation;
    struct error err;

    (void)accepts(gpu_request_parse(&spec.resources.gpu, text, &err));
    if (accepts(simulation_parse(text, &simulation, &err))) {
        require(simulation.n_cards <= SIM_MAX_CARDS);
        free(simulation_cards_file(&simulation));
    }
    gpu_model_find(gpu_model_canonical(text).text);
    gpu_model_matches(text, "NVIDIA A100-SXM4-40GB", 40960);
    gpu_model_of_card(text, 40960);
    gpu_model_label(text);
    require(extended_parse(text).count >= 0);
    (void)accepts(choice_parse(precision_names, text, &err));
}

static void as_places(const char *text)
{
    auto_volume struct volume volume = {0};
    auto_secret struct secret secret = {0};
    auto_free char *service = NULL;
    struct port port;
    struct error err;

    if (accepts(port_parse(text, &port, &service, &err)))
        require(port.host >= 0 && port.host <= UINT16_MAX && port.job >= 0 &&
                port.job <= UINT16_MAX);
    if (accepts(volume_parse(text, &volume, &err)))
        require(*volume.target == '/' && volume.is_claim == volume_is_claim(text));
    if (accepts(secret_parse(text, &secret, &err)))
        require_accepted(label_check_object_name(secret.name, &err));
    if (accepts(url_check(text, &err)))
        require(!strchr(url_origin(text).text, '@'));
    if (accepts(image_check(text, &err))) {
        auto_free char *full = image_full_name(text), *again = image_full_name(full);

        require(*text != '-' && text_equal(full, again));
    }
}

static void as_placement(const char *text, const struct strv *words)
{
    auto_json json_t *labels = json_pack("{ss ss}", "a", "b", "n", "5"), *terms = json_array();
    const struct strv one = {(char *[]){(char *)text, NULL}, 1};
    struct taint taint;
    struct error err;
    bool valid = accepts(selector_match(text, NULL, &err));

    require(valid == accepts(selector_match(text, labels, &err)));
    if (valid) {
        selector_add_expressions(text, terms);
        require(json_array_size(terms) > 0);
    }
    if (accepts(taint_parse(text, &taint, &err))) {
        require_accepted(label_check_key(taint.key, &err));
        require_accepted(label_check_value(taint.value, &err));
        require(!taint_untolerated(&one, &one, TAINT_PREFER_NO_SCHEDULE));
    }
    if (accepts(toleration_parse(text, &taint, &err)))
        taint_untolerated(words, &one, TAINT_NO_SCHEDULE);
}

static void as_report(const char *text, const char *next)
{
    struct report_query query = {0};
    struct error err;

    if (accepts(report_read_period(&query, text, next, NOW_MS, &err)))
        require(query.since_ms <= query.until_ms);
    if (accepts(report_read_keys(&query, text, &err)))
        require(query.n_by <= REPORT_N_KEYS);
    if (accepts(report_add_prices(&query, text, &err)))
        for (size_t i = 0; i < query.n_prices; i++)
            require(query.prices[i].micros >= 0);
}

static void as_text(const char *text)
{
    auto_buf struct buf printable = {0}, quoted = {0};
    auto_json json_t *bytes = json_bytes(text), *shown = json_text(text);
    auto_free char *back = json_to_bytes(bytes);

    require(shown && text_equal(back, text));
    text_add_printable(&printable, text);
    require(text_is_utf8(buf_text(&printable)) && !strpbrk(buf_text(&printable), "\033\r\a\b"));
    require(text_columns(buf_text(&printable)) <= printable.length);
    text_add_shell_word(&quoted, text);
}

void fuzz_one(const struct buf *input)
{
    auto_strv struct strv words = fuzz_words(input);

    /* More would only slow it down. */
    for (size_t i = 0; i < words.count && i < 8; i++) {
        as_numbers(words.items[i]);
        as_hardware(words.items[i]);
        as_places(words.items[i]);
        as_placement(words.items[i], &words);
        as_report(words.items[i], words.items[i + 1]);
        as_text(words.items[i]);
    }
}
