/* One JSON object as the body of each route: a spec, a target, a config, a project, settings, a
 * job's progress and a fine-tuning job. */
#include "fuzz.h"
#include "round_trip.h"

#include "model/catalog/tuning.h"
#include "model/progress.h"
#include "model/project.h"
#include "model/settings.h"

static void as_spec(const json_t *body)
{
    auto_spec struct spec spec = spec_empty();
    struct error err;

    if (accepts(spec_read(&spec, body, (const char *const[]){NULL}, &err)))
        round_trip_spec(&spec);
}

static void as_project(const json_t *body)
{
    auto_project struct project project = project_empty(), stored = project_empty();
    struct error err;

    if (!accepts(project_read(&project, body, &err)) || !project.name)
        return;

    auto_json json_t *document = project_to_json(&project);

    require_accepted(project_read(&stored, document, &err));

    auto_json json_t *again = project_to_json(&stored);

    require_same_json(document, again);
}

static void as_settings(const json_t *body)
{
    struct settings settings = settings_default(), stored = settings_default();
    struct error err;
    bool accepted = accepts(settings_read(&settings, body, NULL, &err));
    auto_json json_t *document = settings_to_json(&settings);

    if (accepted)
        require_accepted(settings_read(&stored, document, NULL, &err));

    auto_json json_t *again = settings_to_json(&stored);

    require_same_json(document, again);
}

static void as_progress(const json_t *body)
{
    auto_json json_t *so_far = json_object(),
                     *first = json_pack("{si si}", "step", 5, "total_steps", 10);
    struct error err;
    bool went_back;

    require_accepted(progress_apply(so_far, first, &went_back, &err));
    if (accepts(progress_apply(so_far, body, &went_back, &err)))
        require(progress_percent(so_far) <= 100);
}

static void as_catalog(const json_t *body)
{
    auto_json json_t *stated = json_pack(
        "{ss si s[{ss ss si si}]}", "name", "small", "max_seq_length", 512, "training_options",
        "training_type", "sft", "finetuning_type", "lora", "num_gpus", 1, "micro_batch_size", 1);
    auto_json json_t *config = NULL, *request = NULL, *file = NULL, *warnings = json_array();
    struct error err;

    require_accepted(catalog_read(CATALOG_CONFIG, NULL, stated, &config, &err));
    round_trip_entry(CATALOG_TARGET, NULL, body);
    round_trip_entry(CATALOG_CONFIG, NULL, body);
    round_trip_entry(CATALOG_CONFIG, config, body);
    if (!accepts(tuning_read(body, &request, warnings, &err)))
        return;

    auto_json json_t *shown = config_show(config, NULL);

    (void)accepts(tuning_make_file(request, shown, &file, &err));
}

void fuzz_one(const struct buf *input)
{
    auto_json json_t *body = fuzz_json(input);

    if (!json_is_object(body))
        return;
    as_spec(body);
    as_project(body);
    as_settings(body);
    as_progress(body);
    as_catalog(body);
}
