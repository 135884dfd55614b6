#include "control/digest.h"

#include <nettle/base16.h>
#include <nettle/version.h>

struct word digest_finish(struct sha256_ctx *hash)
{
    uint8_t sum[SHA256_DIGEST_SIZE];
    struct word hex = {""};

#if NETTLE_VERSION_MAJOR >= 4
    sha256_digest(hash, sum);
#else
    sha256_digest(hash, sizeof(sum), sum);
#endif
    base16_encode_update(hex.text, sizeof(sum), sum);
    return hex;
}

struct word digest_of(const void *bytes, size_t length)
{
    struct sha256_ctx hash;

    sha256_init(&hash);
    sha256_update(&hash, length, bytes);
    return digest_finish(&hash);
}
