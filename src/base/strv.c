#include "base/strv.h"

#include <jansson.h>
#include <string.h>

void strv_take(struct strv *list, char *text)
{
    /* The capacity is implied: it doubles whenever the count reaches a power of two. */
    if ((list->count & (list->count - 1)) == 0)
        list->items = xreallocarray(list->items, list->count * 2 + 2, sizeof(*list->items));
    list->items[list->count++] = text;
    list->items[list->count] = NULL;
}

void strv_add(struct strv *list, const char *text)
{
    strv_take(list, xstrdup(text));
}

void strv_clear(struct strv *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i]);
    free(list->items);
    *list = (struct strv){0};
}

struct strv strv_copy(const struct strv *list)
{
    struct strv copy = {0};

    for (size_t i = 0; i < list->count; i++)
        strv_add(&copy, list->items[i]);
    return copy;
}

bool strv_contains(const struct strv *list, const char *text)
{
    for (size_t i = 0; i < list->count; i++)
        if (strcmp(list->items[i], text) == 0)
            return true;
    return false;
}

bool strv_remove(struct strv *list, const char *text)
{
    for (size_t i = 0; i < list->count; i++) {
        if (strcmp(list->items[i], text) == 0) {
            free(list->items[i]);
            memmove(&list->items[i], &list->items[i + 1], (list->count-- - i) * sizeof(char *));
            return true;
        }
    }
    return false;
}

struct strv strv_split(const char *text, const char *separators)
{
    struct strv pieces = {0};

    for (text += strspn(text, separators); *text; text += strspn(text, separators)) {
        size_t length = strcspn(text, separators);

        strv_take(&pieces, xstrndup(text, length));
        text += length;
    }
    return pieces;
}

static bool assigns(const char *assignment, const char *name, size_t length)
{
    return strncmp(assignment, name, length) == 0 && assignment[length] == '=';
}

const char *strv_getenv(const struct strv *list, const char *name)
{
    size_t length = strlen(name);

    for (size_t i = 0; i < list->count; i++)
        if (assigns(list->items[i], name, length))
            return list->items[i] + length + 1;
    return NULL;
}

static void unset(struct strv *list, const char *name, size_t length)
{
    size_t kept = 0;

    for (size_t i = 0; i < list->count; i++) {
        char *item = take_ptr(&list->items[i]);

        if (assigns(item, name, length))
            free(item);
        else
            list->items[kept++] = item;
    }
    list->count = kept;
}

void strv_setenv(struct strv *list, const char *name, const char *value)
{
    /* Made first, since the value may point into the entry that goes. */
    char *assignment = value ? xasprintf("%s=%s", name, value) : NULL;

    unset(list, name, strlen(name));
    if (assignment)
        strv_take(list, assignment);
}

void strv_putenv(struct strv *list, const char *assignment)
{
    unset(list, assignment, strcspn(assignment, "="));
    strv_add(list, assignment);
}

void strv_putenv_all(struct strv *list, const struct strv *assignments)
{
    json_t *seen = json_object();
    size_t first_kept;

    for (size_t i = 0; i < assignments->count; i++)
        strv_add(list, assignments->items[i]);
    /* From the end, since the last of a name holds. */
    for (size_t i = first_kept = list->count; i-- > 0;) {
        auto_free char *name = xstrndup(list->items[i], strcspn(list->items[i], "="));

        if (json_object_get(seen, name)) {
            free(list->items[i]);
            continue;
        }
        json_object_set_new_nocheck(seen, name, json_true());
        list->items[--first_kept] = list->items[i];
    }
    json_decref(seen);
    if (!first_kept)
        return;
    list->count -= first_kept;
    memmove(list->items, list->items + first_kept, (list->count + 1) * sizeof(char *));
}
