/* Workloads in the form that `apply` takes, or that Kubernetes does. */
#include "cli/command.h"
#include "cli/tree.h"
#include "model/manifest/manifest.h"

/* An array stands for its members. Tasks are left out, since only their pipeline can start them. */
static int get_all(struct invocation *call, struct error *err)
{
    auto_json json_t *list = NULL, *manifests = json_array();
    unsigned filters = LIST_MINE | LIST_BRIEF | (call->all ? 0 : LIST_UNFINISHED);

    if (call->format == OUTPUT_TEXT)
        return command_list(call, err);
    if (client_list(&call->client, NULL, filters, &list, err) < 0)
        return error_result(err);
    for (size_t i = 0; i < json_array_size(list); i++)
        if (json_int_at(json_array_get(list, i), "parent") == UNSET &&
            !tree_is_task(json_array_get(list, i)))
            json_array_append_new(manifests, manifest_of_workload(json_array_get(list, i)));
    output_data(call->format, manifests);
    return EXIT_DONE;
}

int command_get_workload(struct invocation *call, struct error *err)
{
    auto_json json_t *workload = NULL;

    if (!call->words.count)
        return get_all(call, err);
    if (client_get_workload(&call->client, call->words.items[0], &workload, err) < 0)
        return error_result(err);

    auto_json json_t *manifest = manifest_of_workload(workload);

    output_data(call->format == OUTPUT_TEXT ? OUTPUT_YAML : call->format, manifest);
    return EXIT_DONE;
}

int command_export(struct invocation *call, struct error *err)
{
    auto_json json_t *workload = NULL, *manifests = NULL;

    if (client_get_workload(&call->client, call->words.items[0], &workload, err) < 0 ||
        client_call(&call->client, "GET",
                    client_path(json_int_at(workload, "id"), "manifests").text, NULL, &manifests,
                    err) < 0)
        return error_result(err);
    if (call->format == OUTPUT_JSON)
        output_data(OUTPUT_JSON, manifests);
    /* As documents, which is what kubectl takes. */
    for (size_t i = 0; call->format != OUTPUT_JSON && i < json_array_size(manifests); i++) {
        if (i)
            output_line("---");
        output_yaml(json_array_get(manifests, i));
    }
    return EXIT_DONE;
}
