#include "cli/completion/candidates.h"

#include "cli/catalog.h"

#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#define PATIENCE_S 2
#define PAGE "500"

static const struct {
    const char *path, *list; /* the second is NULL if the answer is the list */
    const char *name, *description;
} sources[] = {
    [NAMES_PROJECTS] = {"projects", NULL, "name", "description"},
    [NAMES_CONFIGS] = {"/v1/customization/configs?page_size=1000", "data", NULL, "description"},
    [NAMES_TARGETS] = {"/v1/customization/targets?page_size=1000", "data", NULL, "description"},
    [NAMES_REQUESTS] = {"config-requests?pending=1", NULL, "name", "user"},
    [NAMES_NODES] = {"cluster", "nodes", "name", "description"},
    [NAMES_TOKENS] = {"tokens", NULL, "id", "note"},
};

void candidates_offer(struct candidates *candidates, const char *word, const char *description)
{
    auto_buf struct buf shown = {0};

    text_add_printable(&shown, word);
    if (!*word || !text_after(word, candidates->typed) || !text_equal(shown.data, word) ||
        strv_contains(&candidates->given, word))
        return;
    strv_add(&candidates->given, word);
    printf("%s%s\t", candidates->lead, word);
    output_line("%.*s", (int)strcspn(description, "\t\n"), description);
}

static void give_up(int signal)
{
    (void)signal;
    _exit(EXIT_DONE);
}

static json_t *ask(struct candidates *candidates, const char *path)
{
    struct error ignored;
    json_t *answer = NULL;

    fflush(stdout);
    client_call(&candidates->client, "GET", path, NULL, &answer, &ignored);
    return answer;
}

/* One's own, or with "OWNER/" typed, that user's. */
static void offer_workloads(struct candidates *candidates, bool unfinished)
{
    const char *typed = candidates->typed, *slash = strchr(typed, '/');
    auto_free char *owner = slash ? xstrndup(typed, slash - typed) : NULL;
    auto_free char *pattern = xasprintf("%s*", slash ? slash + 1 : typed);
    auto_buf struct buf path = {0};

    buf_printf(&path, "workloads?limit=" PAGE "&brief=1&unfinished=%d", unfinished);
    client_add_parameter(&path, "name", pattern);
    client_add_parameter(&path, owner ? "owner" : "mine", owner ?: "1");
    if (candidates->client.project)
        client_add_parameter(&path, "project", candidates->client.project);

    auto_json json_t *list = ask(candidates, path.data);

    /* A name means its latest run. */
    for (size_t i = json_array_size(list); i-- > 0;) {
        const json_t *workload = json_array_get(list, i);
        auto_free char *name =
            xasprintf("%s%s%s", owner ?: "", owner ? "/" : "", json_text_at(workload, "name"));

        candidates_offer(candidates, name, json_text_at(workload, "state"));
    }
}

static void offer_listed(struct candidates *candidates, enum name_kind kind)
{
    auto_json json_t *answer = ask(candidates, sources[kind].path);
    const json_t *list = sources[kind].list ? json_at(answer, sources[kind].list) : answer;

    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *item = json_array_get(list, i);
        auto_free char *name = sources[kind].name ? xstrdup(json_text_at(item, sources[kind].name))
                                                  : catalog_shown_name(item);

        candidates_offer(candidates, name, json_text_at(item, sources[kind].description));
    }
}

void candidates_offer_names(struct candidates *candidates, enum name_kind kind)
{
    if (kind == NAMES_NONE)
        return;
    candidates->client.never_start = true;
    /* Somebody's prompt is frozen meanwhile, whichever step it is that hangs. */
    signal(SIGALRM, give_up);
    alarm(PATIENCE_S);
    if (sources[kind].path) {
        offer_listed(candidates, kind);
        return;
    }
    /* On their own, so that a long history does not crowd them out. */
    offer_workloads(candidates, true);
    if (kind == NAMES_WORKLOADS)
        offer_workloads(candidates, false);
}
