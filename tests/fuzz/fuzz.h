/* What the fuzz targets share. Each target defines fuzz_one, which libFuzzer or replay.c calls.
 *
 * A target only parses: it never runs its input, or uses it as a path or an address. */
#pragma once

#include "base/buf.h"
#include "base/error.h"
#include "base/json.h"
#include "base/strv.h"
#include "base/text.h"

void fuzz_one(const struct buf *input);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length);

_Noreturn void fuzz_fail(const char *file, int line, const char *format, ...) PRINTF_LIKE(3, 4);

#define require(condition) ((condition) ? (void)0 : fuzz_fail(__FILE__, __LINE__, "%s", #condition))

/* For a call with `&err` among its arguments. Says whether it succeeded, and requires a message if
 * it did not. */
#define accepts(call)                                                               \
    ({                                                                              \
        err.code = 0;                                                               \
        err.message[0] = '\0';                                                      \
        bool accepted_ = (call) >= 0;                                               \
        if (!accepted_ && !(err.code > 0 && err.message[0]))                        \
            fuzz_fail(__FILE__, __LINE__, "%s failed, and did not say why", #call); \
        accepted_;                                                                  \
    })

#define require_accepted(call) \
    (accepts(call) ? (void)0 : fuzz_fail(__FILE__, __LINE__, "%s: %s", #call, err.message))

#define require_same_json(a, b) fuzz_require_same_json(__FILE__, __LINE__, a, b)
void fuzz_require_same_json(const char *file, int line, const json_t *a, const json_t *b);

/* The input's lines, or if it has a NUL, what lies between those. So seeds are plain text, and a
 * word can still hold a newline. */
struct strv fuzz_words(const struct buf *input);

/* NULL unless the input is JSON. */
json_t *fuzz_json(const struct buf *input);

/* From 1 to `left`, as a network might cut a stream. The same input is always cut alike. */
size_t fuzz_piece(const struct buf *input, size_t left);

/* A folder of this process's own, emptied by each call, and removed at exit. The caller closes it.
 */
int fuzz_scratch(void);
