/* Puts the document together, and holds it against the table of routes. */
#include "api/openapi/private.h"
#include "api/private.h"
#include "model/document/document.h"

#include <ctype.h>

#define HTTP_FIRST_ERROR 400
#define JSON_SCHEMA "content.application/json.schema"

/* The YAML files, one after another. CMake joins them. */
extern const char openapi_source[];
__asm__(".pushsection .rodata\n"
        "openapi_source:\n"
        ".incbin \"" OPENAPI_SOURCE "\"\n"
        ".byte 0\n"
        ".popsection");

/* The reader of YAML leaves numbers and booleans as text. */
static json_t *typed(const struct item *item)
{
    if (item->kind == ITEM_NULL)
        return json_null();
    if (item->kind == ITEM_TEXT)
        return (text_equal(item->text, "null") ? NULL
                                               : json_loads(item->text, JSON_DECODE_ANY, NULL))
                   ?: json_string(item->text);

    json_t *value = item->kind == ITEM_MAP ? json_object() : json_array();

    for (const struct entry *entry = item->entries; entry < item->entries + item->count; entry++) {
        if (entry->key)
            json_object_set_new(value, entry->key->text, typed(entry->value));
        else
            json_array_append_new(value, typed(entry->value));
    }
    return value;
}

static int read_source(json_t *source, struct error *err)
{
    auto_documents struct documents files = {0};

    if (documents_read(&files, "openapi.yaml", openapi_source, strlen(openapi_source), err) < 0)
        return error_fail(err, EBADMSG, "%s", err->message);
    for (size_t i = 0; i < files.list->count; i++) {
        auto_json json_t *file = typed(files.list->entries[i].value);
        json_t *item, *operation;
        const char *path, *method;

        json_object_foreach(json_at(file, "paths"), path, item)
            json_object_foreach(item, method, operation)
                json_put(operation, "tags", json_pack("[O]", json_at(file, "tag")));
        json_object_update_recursive(source, file);
    }
    return 0;
}

static json_t *make_schemas(json_t *sources)
{
    json_t *schemas = json_object(), *source;
    const char *name;

    json_object_foreach(sources, name, source) {
        json_t *fields = fields_of_schema(name);

        if (fields) {
            json_object_update(fields, json_at(source, "properties"));
            json_put(source, "properties", fields);
        }
        json_object_set_new(schemas, name, schema_expand(source));
    }
    return schemas;
}

/* Moves the description from the schema to what holds it. */
static json_t *with_schema(json_t *holder, const char *path, const json_t *source)
{
    json_t *schema = schema_expand(source);

    if (json_at(schema, "description"))
        json_put(holder, "description", json_incref(json_at(schema, "description")));
    json_object_del(schema, "description");
    json_put(holder, path, schema);
    return holder;
}

static void add_parameter(json_t *list, const char *name, const char *place, const json_t *source)
{
    json_t *parameter =
        json_pack("{ss ss sb}", "name", name, "in", place, "required", text_equal(place, "path"));

    json_array_append_new(list, with_schema(parameter, "schema", source));
}

static json_t *make_parameters(const json_t *source, const char *path, const json_t *operation)
{
    json_t *list = json_array(), *schema;
    const char *name;

    for (const char *at = path; (at = strchr(at, '{')); at++) {
        struct word inner = word_format("%.*s", (int)strcspn(at + 1, "}"), at + 1);

        add_parameter(list, inner.text, "path",
                      json_at(json_at(source, "path_parameters"), inner.text));
    }
    if (strstr(path, "/{workload}"))
        add_parameter(list, "project", "query", json_at(source, "workload_project"));
    json_object_foreach(json_at(operation, "query"), name, schema)
        add_parameter(list, name, "query", schema);
    json_object_foreach(json_at(operation, "headers"), name, schema)
        add_parameter(list, name, "header", schema);
    return list;
}

static json_t *make_response(const char *status, const json_t *source)
{
    long number = strtol(status, NULL, 10);

    if (number >= HTTP_FIRST_ERROR)
        return json_pack("{sO s{s{so}}}", "description", source, "content",
                         "application/problem+json", "schema",
                         schema_reference("schemas", "Problem"));
    if (number < HTTP_OK || number == HTTP_NOCONTENT)
        return json_pack("{sO}", "description", source);
    if (json_is_string(source))
        return with_schema(json_object(), JSON_SCHEMA, source);

    json_t *response = json_deep_copy(source);

    if (json_at(source, "schema"))
        with_schema(response, JSON_SCHEMA, json_at(source, "schema"));
    json_object_del(response, "schema");
    return response;
}

static json_t *make_responses(const json_t *sources)
{
    json_t *responses = json_object(), *source;
    const char *status;

    json_object_foreach((json_t *)sources, status, source)
        json_object_set_new(responses, status, make_response(status, source));
    return responses;
}

static json_t *make_operation(const json_t *source, const char *path, const json_t *short_form)
{
    static const char *const replaced[] = {"query", "headers", "body"};
    json_t *operation = json_deep_copy(short_form), *body = json_at(short_form, "body"), *common;
    json_t *responses = make_responses(json_at(short_form, "responses"));
    const char *status;

    json_put(operation, "parameters", make_parameters(source, path, short_form));
    if (body && !json_at(operation, "requestBody"))
        json_put(operation, "requestBody.required", json_true());
    if (body)
        with_schema(json_at(operation, "requestBody"), JSON_SCHEMA, body);
    json_object_foreach(json_at(source, "common_errors"), status, common)
        if (!json_at(responses, status))
            json_put(responses, status, schema_reference("responses", status));
    json_put(operation, "responses", responses);
    for (size_t i = 0; i < ARRAY_LEN(replaced); i++)
        json_object_del(operation, replaced[i]);
    return operation;
}

/* As in api_list_routes: the method in capitals, and a star for each name in the path. */
static struct word route_key(const char *method, const char *path)
{
    auto_buf struct buf key = {0};

    for (; *method; method++)
        buf_printf(&key, "%c", toupper((unsigned char)*method));
    buf_puts(&key, " ");
    for (; *path; path += *path == '{' ? strcspn(path, "}") + 1 : 1)
        buf_add(&key, *path == '{' ? "*" : path, 1);
    return word_format("%s", key.data);
}

static bool have_same_keys(const json_t *a, const json_t *b)
{
    const char *key;
    json_t *value;

    json_object_foreach((json_t *)a, key, value)
        if (!json_object_get(b, key))
            return false;
    return json_object_size(a) == json_object_size(b);
}

/* What is left in `routes` differs from the document. A test sees to it that nothing is. */
static json_t *make_paths(const json_t *source, json_t *routes)
{
    json_t *paths = json_deep_copy(json_at(source, "paths")), *item, *short_form;
    const char *path, *method;

    json_object_foreach(paths, path, item) {
        json_object_foreach(item, method, short_form) {
            struct word key = route_key(method, path);
            json_t *operation = make_operation(source, path, short_form);
            json_t *route = json_object_get(routes, key.text);

            json_object_update(operation, json_at(route, "rights"));
            if (!route)
                json_object_set_new(routes, key.text, json_string("is not served"));
            else if (have_same_keys(json_at(route, "query"), json_at(short_form, "query")))
                json_object_del(routes, key.text);
            json_object_set_new(item, method, operation);
        }
    }
    return paths;
}

static int make_document(json_t **ret_document, struct error *err)
{
    auto_json json_t *source = json_object(), *routes = api_list_routes();

    if (read_source(source, err) < 0)
        return error_result(err);

    json_t *document = json_deep_copy(json_at(source, "head"));

    json_put(document, "info.version", json_string(GPUSLICE_VERSION));
    json_put(document, "paths", make_paths(source, routes));
    json_put(document, "components.schemas", make_schemas(json_at(source, "schemas")));
    json_put(document, "components.responses", make_responses(json_at(source, "common_errors")));
    if (json_object_size(routes))
        json_put(document, "x-mismatches", json_incref(routes));
    *ret_document = document;
    return 0;
}

int route_openapi(struct request *request, struct error *err)
{
    json_t *document = NULL;

    return make_document(&document, err) < 0 ? error_result(err)
                                             : reply_json(request, HTTP_OK, document);
}
