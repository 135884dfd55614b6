#include "cli/command.h"
#include "cli/phrase.h"

int command_update(struct invocation *call, struct error *err)
{
    auto_json json_t *stated = spec_to_json(&call->spec), *before = NULL, *workload = NULL;
    auto_json json_t *change = json_copy(stated);

    json_object_del(change, "project");
    if (json_object_size(change) == 0)
        return error_invalid(err, "nothing to change. Try: gpuslice update %.100s --gpu 0.5",
                             call->words.items[0]);
    if (client_get_workload(&call->client, call->words.items[0], &before, err) < 0)
        return error_result(err);

    struct word path = word_format(
        "%s?restart=%d", client_path(json_int_at(before, "id"), NULL).text, call->restart);

    if (client_call(&call->client, "PATCH", path.text, change, &workload, err) < 0)
        return error_result(err);
    submit_print_warnings(workload);

    auto_free char *news = phrase_news(workload);

    if (!output_data(call->format, workload))
        output_line("%s", news);
    return EXIT_DONE;
}
