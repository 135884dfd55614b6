#include "round_trip.h"

#include "fuzz.h"

static const char *const no_keys[] = {NULL};

static void read_back(const struct spec *spec, struct spec *ret_copy)
{
    auto_json json_t *document = spec_to_json(spec);
    struct error err;

    require_accepted(spec_read(ret_copy, document, no_keys, &err));

    auto_json json_t *again = spec_to_json(ret_copy);

    require_same_json(document, again);
}

void round_trip_spec(const struct spec *stated)
{
    auto_spec struct spec checked = spec_copy(stated), sent = spec_empty(), stored = spec_empty();
    auto_json json_t *view = json_object();
    struct error err;

    if (!accepts(spec_check(&checked, SPEC_BY_FLAG, &err)))
        return;
    read_back(stated, &sent);
    require_accepted(spec_check(&sent, SPEC_BY_PATH, &err));
    read_back(&checked, &stored);
    require_accepted(spec_check(&stored, SPEC_BY_PATH, &err));
    spec_show(&checked, view);
    gpu_request_summary(&checked.resources.gpu);
    gpu_request_flags(&checked.resources.gpu);
    if (accepts(spec_check_what_runs(&checked, &err)) && (checked.command.count || checked.image))
        require_accepted(spec_check_name(spec_default_name(&checked).text, &err));
}

static void make_spec(const json_t *config, const json_t *option)
{
    auto_spec struct spec spec = spec_empty();
    struct error err;

    require_accepted(config_to_spec(config, option, &spec, &err));
}

void round_trip_entry(enum catalog_kind kind, const json_t *old, const json_t *document)
{
    auto_json json_t *entry = NULL, *again = NULL;
    auto_buf struct buf warnings = {0};
    const json_t *option;
    struct error err;
    size_t i;

    if (!accepts(catalog_read(kind, old, document, &entry, &err)))
        return;
    /* As the server does. */
    if (!*json_text_at(entry, "name"))
        json_put(entry, "name", json_text("made-up"));
    require_accepted(catalog_read(kind, NULL, entry, &again, &err));
    require_same_json(entry, again);
    free(catalog_key(entry));
    json_decref(kind == CATALOG_TARGET ? target_show(entry) : config_show(entry, NULL));
    if (kind == CATALOG_TARGET)
        return;
    config_add_warnings(entry, &warnings);
    json_array_foreach(json_at(entry, "training_options"), i, option)
        make_spec(entry, option);
}
