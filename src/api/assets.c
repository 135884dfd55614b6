/* The dashboard's files. They lie in the executable, where they cost nothing until they are read.
 */
#include "api/private.h"

#include <event2/buffer.h>

#define FIRST_PAGE "index.html"

#define CONTENT_POLICY                                                                  \
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "   \
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; " \
    "require-trusted-types-for 'script'; trusted-types 'none'"

/* As web/pack.cmake describes it. */
extern const char dashboard_pack[];
__asm__(".pushsection .rodata\n"
        "dashboard_pack:\n"
        ".incbin \"" DASHBOARD_PACK "\"\n"
        ".byte 0\n"
        ".popsection");

struct asset {
    const char *bytes; /* NULL if there is none */
    size_t size;
    struct word tag;
};

static struct asset find(const char *name, const char *suffix)
{
    const char *index_end = strstr(dashboard_pack, "\n\n");
    struct word wanted = word_format("%.100s%s ", name, suffix);
    size_t offset = 0;

    for (const char *line = dashboard_pack; index_end && line < index_end;
         line = strchr(line, '\n') + 1) {
        char *hash;
        size_t size = strtoul(strchr(line, ' '), &hash, 10);

        if (text_after(line, wanted.text))
            return (struct asset){index_end + 2 + offset, size, word_format("\"%.40s\"", hash + 1)};
        offset += size;
    }
    return (struct asset){0};
}

int assets_check(struct error *err)
{
    if (*dashboard_pack)
        return 0;
    return error_refuse(err, ENOENT,
                        "the server was built without its dashboard, for lack of Node.js 18 or "
                        "later and npm. In its source run scripts/setup, build it again, and "
                        "restart it with `gpuslice server stop`.");
}

static const char *type_of(const char *name)
{
    return text_ends_with(name, ".html")  ? "text/html; charset=utf-8"
           : text_ends_with(name, ".js")  ? "text/javascript; charset=utf-8"
           : text_ends_with(name, ".css") ? "text/css; charset=utf-8"
           : text_ends_with(name, ".svg") ? "image/svg+xml"
                                          : NULL;
}

static bool takes_gzip(const struct request *request)
{
    const char *gzip = strcasestr(request_header(request, "Accept-Encoding") ?: "", "gzip");
    const char *weight = gzip ? gzip + strcspn(gzip, ",=") : "";

    return gzip && (*weight != '=' || strtod(weight + 1, NULL) > 0);
}

static void send_asset(const struct request *request, const char *name)
{
    struct evhttp_request *http = request->http;
    bool zipped = takes_gzip(request);
    struct asset asset = find(name, zipped ? ".gz" : "");

    reply_header(http, "Content-Security-Policy", CONTENT_POLICY);
    reply_header(http, "Cross-Origin-Opener-Policy", "same-origin");
    reply_header(http, "Cross-Origin-Resource-Policy", "same-origin");
    reply_header(http, "Referrer-Policy", "no-referrer");
    reply_header(http, "X-Content-Type-Options", "nosniff");
    reply_header(http, "X-Frame-Options", "DENY");
    reply_header(http, "Cache-Control", "no-cache");
    reply_header(http, "Vary", "Accept-Encoding");
    reply_header(http, "ETag", asset.tag.text);
    if (strstr(request_header(request, "If-None-Match") ?: "", asset.tag.text)) {
        evhttp_send_reply(http, HTTP_NOTMODIFIED, NULL, NULL);
        return;
    }
    reply_header(http, "Content-Type", type_of(name));
    reply_header(http, "Content-Length", word_format("%zu", asset.size).text);
    if (zipped)
        reply_header(http, "Content-Encoding", "gzip");
    if (evhttp_request_get_command(http) == EVHTTP_REQ_GET)
        evbuffer_add_reference(evhttp_request_get_output_buffer(http), asset.bytes, asset.size,
                               NULL, NULL);
    evhttp_send_reply(http, HTTP_OK, NULL, NULL);
}

int assets_serve(const struct request *request, const char *path, struct error *err)
{
    const char *name = path + (*path == '/');

    if (assets_check(err) < 0)
        return error_result(err);
    if (type_of(name) && find(name, "").bytes)
        send_asset(request, name);
    else if (strchr(name, '.') && !strchr(name, '/'))
        return error_refuse(err, ENOENT, "the dashboard has no file %.200s.", name);
    else
        send_asset(request, FIRST_PAGE); /* which knows the rest of its pages */
    return 0;
}
