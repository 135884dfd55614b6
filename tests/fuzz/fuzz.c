#include "fuzz.h"

#include "base/file.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

static int parent = -1;
static struct word scratch;

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    /* No larger than it must be, so that ASan sees a read past its end. */
    auto_buf struct buf input = {xcalloc(length + 1, 1), length, length + 1};

    if (length)
        memcpy(input.data, bytes, length);
    json_setup();
    fuzz_one(&input);
    return 0;
}

void fuzz_fail(const char *file, int line, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    fprintf(stderr, "%s:%d: broken invariant: %s\n", file, line, xvasprintf(format, arguments));
    va_end(arguments);
    abort();
}

void fuzz_require_same_json(const char *file, int line, const json_t *a, const json_t *b)
{
    if (!json_equal(a, b))
        fuzz_fail(file, line, "these differ:\n%s\n%s", a ? json_compact(a) : "nothing",
                  b ? json_compact(b) : "nothing");
}

struct strv fuzz_words(const struct buf *input)
{
    char separator = strlen(input->data) < input->length ? '\0' : '\n';
    struct strv words = {0};

    for (const char *word = input->data, *end; word < input->data + input->length; word = end + 1) {
        end = strchrnul(word, separator);
        strv_take(&words, xstrndup(word, end - word));
    }
    return words;
}

json_t *fuzz_json(const struct buf *input)
{
    json_t *value = NULL;
    struct error err;

    return accepts(json_parse(input->data, input->length, &value, &err)) ? value : NULL;
}

size_t fuzz_piece(const struct buf *input, size_t left)
{
    size_t byte = (unsigned char)input->data[left % (input->length + 1)];

    return 1 + (byte & 1 ? byte % 7 : byte * left / 256) % left;
}

static void remove_scratch(void)
{
    file_remove_tree(parent, scratch.text);
}

int fuzz_scratch(void)
{
    if (parent < 0) {
        parent = open(getenv("TMPDIR") ?: "/tmp", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        scratch = word_format("gpuslice-fuzz-%s", word_random_hex(16).text);
        require(parent >= 0 && atexit(remove_scratch) == 0);
    }
    require(file_remove_tree(parent, scratch.text) == 0);
    require(mkdirat(parent, scratch.text, 0700) == 0);
    return openat(parent, scratch.text, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}
