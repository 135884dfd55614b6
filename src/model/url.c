#include "model/url.h"

#include <ctype.h>
#include <strings.h>

#define MAX_PORT 65535

struct url_parts {
    int scheme_length; /* with its "://", or 0 */
    const char *host, *after_host, *end_of_port;
};

static struct url_parts split(const char *url)
{
    struct url_parts parts = {.scheme_length = strncasecmp(url, "https://", 8) == 0  ? 8
                                               : strncasecmp(url, "http://", 7) == 0 ? 7
                                                                                     : 0};
    const char *start = url + parts.scheme_length;
    size_t length = strcspn(start, "/?#");
    const char *at = memrchr(start, '@', length);

    parts.host = at ? at + 1 : start;
    parts.end_of_port = start + length;
    if (*parts.host == '[') {
        const char *bracket = memchr(parts.host, ']', parts.end_of_port - parts.host);

        parts.after_host = bracket ? bracket + 1 : parts.host;
    } else {
        parts.after_host = parts.host + strcspn(parts.host, ":/?#");
    }
    return parts;
}

static bool has_good_port(const struct url_parts *parts)
{
    if (parts->end_of_port - parts->after_host <= 1)
        return parts->after_host == parts->end_of_port || *parts->after_host == ':';

    auto_free char *digits =
        xstrndup(parts->after_host + 1, parts->end_of_port - parts->after_host - 1);
    int64_t port;

    return *parts->after_host == ':' && text_to_count(digits, &port) && port >= 1 &&
           port <= MAX_PORT;
}

int url_check(const char *url, struct error *err)
{
    if (strlen(url) > URL_MAX_BYTES)
        return error_invalid(err, "a URL has at most %d bytes.", URL_MAX_BYTES);

    struct url_parts parts = split(url);

    if (!parts.scheme_length)
        return error_invalid(err, "expected a URL that starts with https:// or http://.");
    for (const unsigned char *c = (const unsigned char *)url; *c; c++)
        if (*c == ' ' || *c == '\\' || iscntrl(*c))
            return error_invalid(err, "a URL cannot hold spaces, backslashes or control "
                                      "characters. Write a space as %%20.");
    if (parts.after_host == parts.host)
        return error_invalid(err, "the URL lacks a host, as in https://hooks.example.com/path.");
    if (!has_good_port(&parts))
        return error_invalid(err, "the URL's port must be a number from 1 to %d.", MAX_PORT);
    return 0;
}

struct word url_origin(const char *url)
{
    struct url_parts parts = split(url);

    return word_format("%.*s%.*s", parts.scheme_length, url,
                       (int)min_i64(100, parts.end_of_port - parts.host), parts.host);
}
