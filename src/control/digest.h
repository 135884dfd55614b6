/* SHA-256, in lowercase hex. */
#pragma once

#include "base/text.h"

#include <nettle/sha2.h>

struct word digest_finish(struct sha256_ctx *hash);
struct word digest_of(const void *bytes, size_t length);
