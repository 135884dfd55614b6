/* Targets and configs, under /v1/customization. */
#include "api/page.h"

static const struct page_field target_sorts[] = {
    {"created_at"}, {"updated_at"}, {"name"}, {"namespace"}, {"num_parameters"}, {0},
};

static const struct page_field target_filters[] = {
    {"name", .prefix_path = "namespace"}, {"namespace"}, {"base_model"},
    {"enabled", .is_switch = true},       {"status"},    {0},
};

static const struct page_field config_sorts[] = {
    {"created_at"},
    {"updated_at"},
    {"name"},
    {"namespace"},
    {"target_enabled", "target.enabled"},
    {"num_parameters", "target.num_parameters"},
    {0},
};

static const struct page_field config_filters[] = {
    {"name", .prefix_path = "namespace"},
    {"namespace"},
    {"training_type", .list = "training_options"},
    {"finetuning_type", .list = "training_options"},
    {"target_name", "target.name", .prefix_path = "target.namespace"},
    {"target_base_model", "target.base_model"},
    {"target_enabled", "target.enabled", .is_switch = true},
    {"enabled", "target.enabled", .is_switch = true}, /* as clients before 1.5 call it */
    {0},
};

static enum catalog_kind kind_of(const struct request *request)
{
    const char *path = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request->http));

    return text_after(path, "/v1/customization/targets") ? CATALOG_TARGET : CATALOG_CONFIG;
}

int route_list_entries(struct request *request, struct error *err)
{
    bool configs = kind_of(request) == CATALOG_CONFIG;
    auto_page struct page page = {0};

    if (page_read(request, configs ? config_sorts : target_sorts,
                  configs ? config_filters : target_filters, &page, err) < 0)
        return error_result(err);

    if (configs)
        control_refresh(request->api->control);

    auto_json json_t *all = control_list_entries(request->api->control, kind_of(request));
    json_t *reply = page_select(&page, all), *data = json_at(reply, "data");

    for (size_t i = 0; configs && i < json_array_size(data); i++)
        control_judge_config(request->api->control, json_array_get(data, i));
    return reply_json(request, HTTP_OK, reply);
}

int route_show_entry(struct request *request, struct error *err)
{
    json_t *entry = NULL;

    if (kind_of(request) == CATALOG_CONFIG)
        control_refresh(request->api->control);
    if (control_show_entry(request->api->control, kind_of(request), request->name, &entry, err) < 0)
        return error_result(err);
    return reply_json(request, HTTP_OK, entry);
}

int route_save_entry(struct request *request, struct error *err)
{
    struct catalog_change change = {kind_of(request), request->name,
                                    .replaces = evhttp_request_get_command(request->http) ==
                                                EVHTTP_REQ_PUT};
    auto_json json_t *body = NULL;
    json_t *entry = NULL;

    if (request_flag(request, "dry_run", &change.dry_run, err) < 0 ||
        request_body(request, &body, err) < 0)
        return error_result(err);
    change.document = body;
    if (control_change_entry(request->api->control, &change, &entry, err) < 0)
        return error_result(err);
    if (request->audit) {
        auto_free char *key = catalog_key(entry);

        audit_name_subject(request->audit, key);
        if (change.created) /* which a PUT may have done */
            audit_name_action(request->audit,
                              change.kind == CATALOG_TARGET ? "target.create" : "config.create");
    }
    if (change.replaces)
        json_put(entry, "outcome",
                 json_string(change.created   ? "created"
                             : change.changed ? "changed"
                                              : "unchanged"));
    return reply_json(request, change.created && !change.dry_run ? HTTP_CREATED : HTTP_OK, entry);
}

int route_delete_entry(struct request *request, struct error *err)
{
    json_t *receipt = NULL;

    if (control_delete_entry(request->api->control, kind_of(request), request->name, &receipt,
                             err) < 0)
        return error_result(err);
    return reply_json(request, HTTP_OK, receipt);
}
