/* The `project` commands. */
#include "base/file.h"
#include "cli/command.h"

#include <unistd.h>

/* In the user's own state folder. */

static char *usual_project_path(void)
{
    auto_free char *folder = home_personal_path();

    return folder ? xasprintf("%s/" HOME_USUAL_PROJECT, folder) : NULL;
}

char *client_usual_project(void)
{
    auto_free char *path = usual_project_path();
    auto_buf struct buf text = {0};

    if (!path || file_read(AT_FDCWD, path, 256, &text) < 0 || !strcspn(buf_text(&text), "\r\n"))
        return NULL;
    return xstrndup(text.data, strcspn(text.data, "\r\n"));
}

static int call_project(struct invocation *call, const char *method, const json_t *body,
                        json_t **ret_project, struct error *err)
{
    const char *name = call->words.items[0];

    if (spec_check_name(name, err) < 0)
        return error_result(err);

    struct word path = word_format("projects/%s", name);

    if (body)
        return consent_call(call, method, path.text, body, ret_project, err);
    return client_call(&call->client, method, path.text, NULL, ret_project, err);
}

static int report(const struct invocation *call, const json_t *project, const char *verb)
{
    if (!output_data(call->format, project))
        output_line("%s the project %s.", verb, json_text_at(project, "name"));
    return EXIT_DONE;
}

int command_project_create(struct invocation *call, struct error *err)
{
    auto_json json_t *project = NULL;

    json_put(call->fields, "name", json_text(call->words.items[0]));
    if (consent_call(call, "POST", "projects", call->fields, &project, err) < 0)
        return error_result(err);
    return report(call, project, "Created");
}

int command_project_update(struct invocation *call, struct error *err)
{
    auto_json json_t *project = NULL;

    if (json_object_size(call->fields) == 0)
        return error_invalid(err, "nothing to change. See: gpuslice project update --help");
    if (call_project(call, "PATCH", call->fields, &project, err) < 0)
        return error_result(err);
    return report(call, project, "Updated");
}

int command_project_delete(struct invocation *call, struct error *err)
{
    auto_json json_t *project = NULL;
    auto_free char *usual = client_usual_project(), *path = usual_project_path();

    if (call_project(call, "GET", NULL, &project, err) < 0 ||
        call_project(call, "DELETE", NULL, NULL, err) < 0)
        return error_result(err);
    if (path && text_equal(usual, call->words.items[0]))
        unlink(path);
    return report(call, project, "Deleted");
}

int command_project_use(struct invocation *call, struct error *err)
{
    auto_json json_t *project = NULL;
    auto_free char *folder = home_personal_path(), *path = usual_project_path();
    auto_free char *line = xasprintf("%s\n", call->words.items[0]);

    if (call_project(call, "GET", NULL, &project, err) < 0)
        return error_result(err);
    if (!folder || !path)
        return error_fail(err, ENOENT, "this account has no home folder to keep the choice in.");

    int result = file_make_folders(folder, 0700);

    if (result < 0 || (result = file_replace(AT_FDCWD, path, line, strlen(line))) < 0)
        return error_sys(err, -result, "cannot write %.800s", path);
    return report(call, project, "Your new workloads go to");
}

int command_project_list(struct invocation *call, struct error *err)
{
    auto_json json_t *projects = NULL;

    if (client_call(&call->client, "GET", "projects", NULL, &projects, err) < 0)
        return error_result(err);
    if (!output_data(call->format, projects))
        project_print_list(projects);
    return EXIT_DONE;
}

int command_describe_project(struct invocation *call, struct error *err)
{
    auto_json json_t *project = NULL;

    if (call_project(call, "GET", NULL, &project, err) < 0)
        return error_result(err);
    if (!output_data(call->format, project))
        project_print(project);
    return EXIT_DONE;
}
