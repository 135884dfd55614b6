/* libcurl, loaded when it is first needed: linking it would cost every command 6 ms. */
#pragma once

#include "base/error.h"

#include <curl/curl.h>

#define LIBCURL_FUNCTIONS(X) \
    X(easy_init)             \
    X(easy_setopt)           \
    X(easy_perform)          \
    X(easy_getinfo)          \
    X(easy_strerror)         \
    X(easy_send)             \
    X(easy_recv)             \
    X(easy_reset)            \
    X(easy_cleanup)          \
    X(multi_init)            \
    X(multi_setopt)          \
    X(multi_add_handle)      \
    X(multi_remove_handle)   \
    X(multi_assign)          \
    X(multi_socket_action)   \
    X(multi_info_read)       \
    X(multi_cleanup)         \
    X(slist_append)          \
    X(slist_free_all)

struct libcurl {
#define DECLARE(name) __typeof__(curl_##name) *(name);
    LIBCURL_FUNCTIONS(DECLARE)
#undef DECLARE
};

#define LIBCURL_MISSING \
    "libcurl is missing; install the package libcurl4 with apt, or libcurl with dnf"

/* Gives NULL, and the loader's words, if it cannot be loaded. */
const struct libcurl *libcurl_load(struct error *err);
