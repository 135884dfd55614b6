/* The values in one object of a config. */
#include "sizing/estimate/family.h"

#include <inttypes.h>
#include <strings.h>

/* Some files have two of the keys, and leave one null. */
static const struct entry *find_entry(const struct section *section, const char *keys)
{
    auto_strv struct strv names = strv_split(keys, " ");
    const struct entry *found = NULL;

    for (size_t i = 0; i < names.count && (!found || found->value->kind == ITEM_NULL); i++)
        found = item_find(section->map, names.items[i]) ?: found;
    return found;
}

static struct word first_key(const char *keys)
{
    return word_format("%.*s", (int)strcspn(keys, " "), keys);
}

/* A config that was printed by Python has None. */
static bool is_null(const struct item *item)
{
    return item->kind == ITEM_NULL || text_equal(item->text, "None");
}

const struct item *section_item(const struct section *section, const char *keys)
{
    const struct entry *entry = find_entry(section, keys);

    return entry && !is_null(entry->value) ? entry->value : NULL;
}

const char *section_text(const struct section *section, const char *keys)
{
    const struct entry *entry = find_entry(section, keys);

    if (!entry)
        return strv_getenv(&section->defaults, first_key(keys).text) ?: "";
    return entry->value->kind == ITEM_TEXT && !is_null(entry->value) ? entry->value->text : "";
}

static void refuse(struct section *section, const char *keys, const char *expected)
{
    const struct entry *entry = find_entry(section, keys);

    if (section->failed)
        return;
    section->failed = true;
    if (!entry)
        (void)error_invalid(section->err,
                            "%s has no \"%s\", so it is not the config of a transformer for text. "
                            "Give the model's size instead, as in --params 110M.",
                            section->map->place.file, first_key(keys).text);
    else if (entry->value->kind == ITEM_TEXT)
        (void)place_refuse(section->err, entry->value->place, "%s is \"%.40s\". Expected %s.",
                           entry->key->text, entry->value->text, expected);
    else
        (void)place_refuse(section->err, entry->value->place,
                           "%s must be %s. If the model has no such figure, use --params instead.",
                           entry->key->text, expected);
}

static bool is_stated(const struct section *section, const char *keys)
{
    return section_item(section, keys) || *section_text(section, keys);
}

bool section_flag(struct section *section, const char *keys, bool fallback)
{
    const char *text = section_text(section, keys);

    if (strcasecmp(text, "true") == 0 || text_equal(text, "1"))
        return true;
    if (strcasecmp(text, "false") == 0 || text_equal(text, "0"))
        return false;
    if (is_stated(section, keys))
        refuse(section, keys, "true or false");
    return fallback;
}

/* Also takes "4096.0" and "4.096e3", as some tools write them. */
static int64_t read_whole(struct section *section, const char *keys, int64_t least, int64_t most)
{
    const char *text = section_text(section, keys);
    char *end;
    double value = strtod(text, &end);

    if (end > text && !end[strspn(end, " ")] && value >= (double)least && value <= (double)most &&
        value == (double)(int64_t)value)
        return (int64_t)value;
    refuse(section, keys,
           word_format("a whole number from %" PRId64 " to %" PRId64, least, most).text);
    return 1;
}

int64_t section_count(struct section *section, const char *keys, int64_t most, int64_t fallback)
{
    /* -1 is how some files say "none". */
    if (!is_stated(section, keys) || text_equal(section_text(section, keys), "-1"))
        return fallback;
    return read_whole(section, keys, 0, most);
}

int64_t section_size(struct section *section, const char *keys, int64_t most)
{
    return read_whole(section, keys, 1, most);
}

bool section_names_class(const struct section *section, const char *part)
{
    const struct item *classes = section_item(section, "architectures");

    for (size_t i = 0; classes && i < classes->count; i++)
        if (strstr(classes->entries[i].value->text ?: "", part))
            return true;
    return strstr(section_text(section, "architectures"), part);
}
