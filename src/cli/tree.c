#include "cli/tree.h"

#include "cli/phrase.h"

#include <inttypes.h>

#define MOST_UNFOLDED 10 /* calls of one task by one parent */
#define SHOWN_OF_FOLDED 5
#define MAX_INDENTED_LEVELS 12

/* Beyond any end, so that only what is unfinished is left. */
#define NEVER_MS "999999999999999"

struct layout {
    struct tree tree;
    enum tree_detail detail;
    json_t *children; /* lists, by their parent's id */
    bool utf8;
};

const char *tree_task_name(const json_t *item)
{
    return json_text_at(item, json_is_string(json_at(item, "task")) ? "task" : "task.name");
}

static void add_to_group(json_t *groups, const char *key, json_t *item)
{
    if (!json_object_get(groups, key))
        json_object_set_new(groups, key, json_array());
    json_array_append(json_object_get(groups, key), item);
}

static void add_row(struct tree *tree, struct tree_row row)
{
    if (tree->count % 256 == 0)
        tree->rows = xreallocarray(tree->rows, tree->count + 256, sizeof(*tree->rows));
    tree->rows[tree->count++] = row;
}

/* Notes in `fates` the ids of the calls that are left out, and under "after ID" their summary. */
static void fold(const json_t *calls, json_t *fates)
{
    static const enum workload_state by_interest[] = {
        STATE_FAILED,  STATE_RUNNING,   STATE_STARTING, STATE_SUSPENDED,
        STATE_PENDING, STATE_CANCELLED, STATE_SUCCEEDED};
    auto_buf struct buf states = {0};
    size_t n_shown = 0, last = json_array_size(calls) - 1, i;
    json_t *call;

    for (size_t rank = 0; rank < ARRAY_LEN(by_interest); rank++) {
        size_t n_left_out = 0;

        json_array_foreach(calls, i, call) {
            if (phrase_state(call) != by_interest[rank] || n_shown++ < SHOWN_OF_FOLDED)
                continue;
            json_object_set_new(fates, phrase_id(call, "id").text, json_false());
            n_left_out++;
        }
        if (n_left_out)
            buf_join(
                &states, ", ",
                word_format("%zu %s", n_left_out, workload_state_name(by_interest[rank])).text);
    }
    json_object_set_new(
        fates, word_format("after %s", phrase_id(json_array_get(calls, last), "id").text).text,
        json_pack("{so ss}", "name",
                  json_textf("%zu more %s", json_array_size(calls) - SHOWN_OF_FOLDED,
                             tree_task_name(json_array_get(calls, last))),
                  "left_out", buf_text(&states)));
}

/* The children that are shown, and after the calls of a folded task, an object with "left_out". */
static json_t *shown_children(const struct layout *layout, const json_t *parent)
{
    json_t *children = json_object_get(layout->children, phrase_id(parent, "id").text);
    auto_json json_t *by_task = json_object(), *fates = json_object();
    json_t *shown = json_array(), *child, *calls;
    const char *task;
    size_t i;

    json_array_foreach(children, i, child)
        add_to_group(by_task, tree_task_name(child), child);
    json_object_foreach(by_task, task, calls)
        if (layout->detail == TREE_FOLDED && json_array_size(calls) > MOST_UNFOLDED)
            fold(calls, fates);
    json_array_foreach(children, i, child) {
        struct word id = phrase_id(child, "id");
        json_t *summary = json_object_get(fates, word_format("after %s", id.text).text);

        if (!json_object_get(fates, id.text))
            json_array_append(shown, child);
        if (summary)
            json_array_append(shown, summary);
    }
    return shown;
}

static void add_descendants(struct layout *layout, const json_t *parent, const char *indent,
                            int level)
{
    static const char *const branches[2][2] = {{"|- ", "`- "}, {"├─ ", "└─ "}};
    auto_json json_t *shown = shown_children(layout, parent);
    json_t *child;
    size_t i;

    json_array_foreach(shown, i, child) {
        bool is_last = i + 1 == json_array_size(shown);
        const char *left_out = json_text_at(child, "left_out");
        const char *trunk = is_last ? "   " : layout->utf8 ? "│  " : "|  ";
        auto_free char *deeper =
            xasprintf("%s%s", indent, level < MAX_INDENTED_LEVELS ? trunk : "");

        add_row(&layout->tree,
                (struct tree_row){*left_out ? NULL : child,
                                  xasprintf("%s%s%s", indent, branches[layout->utf8][is_last],
                                            json_text_at(child, "name")),
                                  xstrdup(left_out)});
        if (!*left_out)
            add_descendants(layout, child, deeper, level + 1);
    }
}

struct tree tree_of(const json_t *items, enum tree_detail detail)
{
    auto_json json_t *children = json_object(), *tasks = json_object(), *tops = json_array();
    struct layout layout = {.detail = detail, .children = children, .utf8 = output_takes_utf8()};
    json_t *item;
    size_t i;

    json_array_foreach(items, i, item)
        if (tree_is_task(item))
            json_object_set(tasks, phrase_id(item, "id").text, item);
    json_array_foreach(items, i, item) {
        if (json_object_get(tasks, phrase_id(item, "parent").text))
            add_to_group(children, phrase_id(item, "parent").text, item);
        else
            json_array_append(tops, item);
    }
    json_array_foreach(tops, i, item) {
        add_row(&layout.tree, (struct tree_row){item, xstrdup(json_text_at(item, "name"))});
        if (tree_is_task(item))
            add_descendants(&layout, item, "", 1);
    }
    return layout.tree;
}

void tree_clear(struct tree *tree)
{
    for (size_t i = 0; i < tree->count; i++) {
        free(tree->rows[i].label);
        free(tree->rows[i].states);
    }
    free(tree->rows);
    *tree = (struct tree){0};
}

int tree_fetch(struct client *client, int64_t id, bool with_finished, json_t **ret_items,
               struct error *err)
{
    struct word path = client_path(id, with_finished ? "tree" : "tree?since=" NEVER_MS);
    auto_json json_t *answer = NULL;

    if (client_call(client, "GET", path.text, NULL, &answer, err) < 0 && err->code != EACCES)
        return error_result(err);
    *ret_items = answer ? json_incref(json_at(answer, "tasks")) : json_null();
    return 0;
}

static void add_task(struct table *table, const struct tree_row *row)
{
    const json_t *task = row->item;
    const char *state = json_text_at(task, "state"), *reason = json_text_at(task, "reason");
    auto_buf struct buf note = {0};

    buf_puts(&note, !task                                 ? row->states
                    : phrase_state(task) == STATE_PENDING ? json_text_at(task, "message")
                    : text_equal(reason, state)           ? ""
                                                          : reason);
    if (json_int_at(task, "attempt") > 1)
        buf_join(&note, "; ", word_format("attempt %" PRId64, json_int_at(task, "attempt")).text);
    table_add(table, PLAIN, "%s", task ? phrase_id(task, "id").text : "");
    table_add(table, task ? PLAIN : DIM, "%s", row->label);
    table_add(table, phrase_colour(task), "%s", state);
    table_add(table, PLAIN, "%s", json_text_at(task, "gpu"));
    table_add(table, PLAIN, "%s", task ? phrase_elapsed(task).text : "");
    table_add(table, PLAIN, "%s", buf_text(&note));
}

void tree_add_table(struct page *page, const json_t *items)
{
    auto_tree struct tree tree = tree_of(items, TREE_FOLDED);
    struct table table = {0};

    if (tree.count < 2)
        return;
    page_add_line(page, PLAIN, "%s", "");
    table_head(&table, "ID\tTASK\tSTATE\tGPU\tTIME\tNOTE");
    for (size_t i = 0; i < tree.count; i++)
        add_task(&table, &tree.rows[i]);
    page_add_table(page, &table, "TIME\tGPU\tID");
}
