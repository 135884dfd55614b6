/* A command's name, and then its arguments. The command itself never runs. */
#include "fuzz.h"
#include "round_trip.h"

#include "cli/command.h"
#include "model/project.h"

static void parse(const struct command *command, char **arguments)
{
    struct invocation call = {.command = command, .spec = spec_empty(), .fields = json_object()};
    auto_project struct project project = project_empty();
    struct error err;

    if (accepts(args_parse(&call, arguments, &err)) && !call.help) {
        require(call.words.count >= command->min_words && call.words.count <= command->max_words);
        round_trip_spec(&call.spec);
        if (command->options & TAKES_PROJECT_FIELDS)
            (void)accepts(project_read(&project, call.fields, &err));
    }
    strv_clear(&call.words);
    strv_clear(&call.files);
    free(call.admin_group);
    json_decref(call.fields);
    spec_clear(&call.spec);
}

void fuzz_one(const struct buf *input)
{
    auto_strv struct strv words = fuzz_words(input);

    for (size_t i = 0; i < n_commands && words.count; i++)
        if (text_equal(commands[i].name, words.items[0]))
            parse(&commands[i], words.items + 1);
}
