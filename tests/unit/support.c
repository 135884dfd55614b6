#include "support.h"

#include <sys/stat.h>
#include <unistd.h>

/* splitmix64 */
uint64_t random_next(uint64_t *seed)
{
    uint64_t mixed = *seed += 0x9e3779b97f4a7c15;

    mixed = (mixed ^ mixed >> 30) * 0xbf58476d1ce4e5b9;
    mixed = (mixed ^ mixed >> 27) * 0x94d049bb133111eb;
    return mixed ^ mixed >> 31;
}

int64_t random_below(uint64_t *seed, int64_t bound)
{
    return (int64_t)(random_next(seed) % (uint64_t)bound);
}

char *random_text(uint64_t *seed, size_t max_length)
{
    static const char awkward[] = "'\"\\$!~*#{,} \t\nax0";
    char *text = xcalloc(max_length + 1, 1);

    for (int64_t i = random_below(seed, (int64_t)max_length + 1); i-- > 0;)
        text[i] = (char)(random_below(seed, 4) ? awkward[random_below(seed, sizeof(awkward) - 1)]
                                               : 1 + random_below(seed, 255));
    return text;
}

json_t *json_of(const char *text)
{
    auto_free char *copy = xasprintf("%s", text);

    for (char *quote; (quote = strchr(copy, '\''));)
        *quote = '"';

    json_t *value = json_loads(copy, JSON_DECODE_ANY, NULL);

    expect(value, "not JSON: %s", copy);
    return value;
}

void expect_same_json(const json_t *actual, const json_t *expected)
{
    const char *key;
    const json_t *value;

    expect(actual, "missing: %s", json_compact(expected));
    /* A whole document may not fit in the message. */
    json_object_foreach((json_t *)expected, key, value) {
        const json_t *found = json_object_get(actual, key);

        expect(json_equal(found, value), "%s: %s\nis not\n%s", key,
               found ? json_compact(found) : "nothing", json_compact(value));
    }
    expect(json_equal(actual, expected), "%s\nis not\n%s", json_compact(actual),
           json_compact(expected));
}

void expect_json(const json_t *actual, const char *expected)
{
    auto_json json_t *value = json_of(expected);

    expect_same_json(actual, value);
}

int folder_setup(void **state)
{
    const char *parent = getenv("TMPDIR");
    struct folder *folder = xcalloc(1, sizeof(*folder));

    *state = folder;
    folder->path = xasprintf("%s/gpuslice-unit-XXXXXX", parent ? parent : "/tmp");
    folder->fd = mkdtemp(folder->path) ? open(folder->path, O_RDONLY | O_CLOEXEC) : -1;
    return folder->fd < 0 ? -1 : 0;
}

int folder_teardown(void **state)
{
    auto_free struct folder *folder = *state;
    auto_free char *path = folder->path;
    auto_close int parent = openat(folder->fd, "..", O_RDONLY | O_CLOEXEC);

    fd_close(&folder->fd);
    return file_remove_tree(parent, basename(path));
}

void folder_write(const struct folder *folder, const char *name, const char *text)
{
    auto_free char *path = xasprintf("%s/%s", folder->path, name);
    auto_free char *parent = xstrndup(path, basename(path) - path - 1);

    assert_int_equal(file_make_folders(parent, 0700), 0);
    assert_int_equal(file_replace(folder->fd, name, text, strlen(text)), 0);
}

struct buf folder_read(const struct folder *folder, const char *name)
{
    struct buf content = {0};

    assert_int_equal(file_read(folder->fd, name, INT32_MAX, &content), 0);
    return content;
}

bool folder_has(const struct folder *folder, const char *name)
{
    struct stat info;

    return fstatat(folder->fd, name, &info, AT_SYMLINK_NOFOLLOW) == 0;
}
