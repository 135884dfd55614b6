#include "executor/kube/client/exchange.h"

#include "base/clock.h"
#include "model/quantity.h"

#include <stdio.h>

#define CONNECT_TIMEOUT_MS 10000L
#define KEEPALIVE_S 15L
#define MAX_ANSWER_BYTES (256 * MIB)
#define MAX_RETRY_AFTER_S 300

/* An API server that has just started forbids everything, until it has read the roles. */
#define WAKING_MS 15000

/* Longer than libcurl keeps an idle connection. */
#define RECONNECT_MS 125000

char *kube_host(const struct kube_client *client)
{
    const char *host = strstr(client->credentials.server, "://") + 3;

    return xstrndup(host, strcspn(host, "/"));
}

static bool is_loopback(const char *host)
{
    return text_after(host, "127.") || text_after(host, "localhost:") || text_after(host, "[::1]");
}

/* libcurl checks the certificate against the URL, so that gets the name, and a detour the address.
 */
static char *url_with_tls_name(struct exchange *self, const struct kube_client *client,
                               const char *host, const char *path)
{
    const char *server = client->credentials.server;
    bool has_port = strchr(host + (*host == '[' ? strcspn(host, "]") : 0), ':');
    auto_free char *detour = xasprintf("::%s%s", host, has_port ? "" : ":443");

    self->detours = client->curl->slist_append(NULL, detour);
    client->curl->easy_setopt(self->transfer, CURLOPT_CONNECT_TO, self->detours);
    return xasprintf("https://%s%s%s", client->credentials.tls_name,
                     strstr(server, "://") + 3 + strlen(host), path);
}

void kube_exchange_aim(struct exchange *self, const struct kube_client *client, const char *path)
{
    const struct credentials *credentials = &client->credentials;
    __auto_type set = client->curl->easy_setopt;
    auto_free char *host = kube_host(client);
    auto_free char *url = credentials->tls_name ? url_with_tls_name(self, client, host, path)
                                                : xasprintf("%s%s", credentials->server, path);
    CURL *transfer = self->transfer;

    self->detail[0] = '\0';
    set(transfer, CURLOPT_URL, url);
    set(transfer, CURLOPT_ERRORBUFFER, self->detail);
    set(transfer, CURLOPT_NOSIGNAL, 1L);
    /* Over HTTP/2, one dead connection would silence every watch and the lease at once. */
    set(transfer, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    set(transfer, CURLOPT_CONNECTTIMEOUT_MS, CONNECT_TIMEOUT_MS);
    set(transfer, CURLOPT_TCP_KEEPALIVE, 1L);
    set(transfer, CURLOPT_TCP_KEEPIDLE, KEEPALIVE_S);
    set(transfer, CURLOPT_TCP_KEEPINTVL, KEEPALIVE_S / 3);
    set(transfer, CURLOPT_SSLCERT, credentials->certificate.path);
    set(transfer, CURLOPT_SSLKEY, credentials->key.path);
    set(transfer, CURLOPT_SSL_VERIFYPEER, (long)!credentials->insecure);
    set(transfer, CURLOPT_SSL_VERIFYHOST, credentials->insecure ? 0L : 2L);
    set(transfer, CURLOPT_HTTPPROXYTUNNEL, 1L);
    /* A connection, and a session that is resumed, keep the certificate that they began with. */
    set(transfer, CURLOPT_SSL_SESSIONID_CACHE, (long)!credentials->certificate.path);
    if (credentials->certificate.path && clock_steady_ms() < client->reconnect_until_ms) {
        set(transfer, CURLOPT_FRESH_CONNECT, 1L);
        set(transfer, CURLOPT_FORBID_REUSE, 1L);
    }
    if (credentials->authority.path) {
        set(transfer, CURLOPT_CAINFO, credentials->authority.path);
        set(transfer, CURLOPT_CAPATH, NULL);
    }
    if (credentials->proxy || credentials->direct || is_loopback(host))
        set(transfer, CURLOPT_PROXY, credentials->proxy ? credentials->proxy : "");
}

static size_t keep(const char *bytes, size_t size, size_t count, void *context)
{
    struct buf *received = context;

    buf_add(received, bytes, size * count);
    return received->length > MAX_ANSWER_BYTES ? 0 : size * count;
}

static void add_header(struct exchange *self, const struct kube_client *client, const char *name,
                       const char *value)
{
    auto_free char *line = xasprintf("%s%s", name, value);

    self->headers = client->curl->slist_append(self->headers, line);
}

void kube_exchange_prepare(struct exchange *self, const struct kube_client *client,
                           const struct kube_call *call, const char *body)
{
    __auto_type set = client->curl->easy_setopt;

    kube_exchange_aim(self, client, call->path);
    if (client->credentials.token)
        add_header(self, client, "Authorization: Bearer ", client->credentials.token);
    add_header(self, client, "Accept: ", "application/json, */*");
    if (body) {
        add_header(self, client, "Content-Type: application/",
                   text_equal(call->method, "PATCH") ? "strategic-merge-patch+json" : "json");
        add_header(self, client, "Expect:", "");
        set(self->transfer, CURLOPT_POSTFIELDS, body);
    }
    set(self->transfer, CURLOPT_CUSTOMREQUEST, call->method);
    set(self->transfer, CURLOPT_HTTPHEADER, self->headers);
    set(self->transfer, CURLOPT_USERAGENT, "gpuslice/" GPUSLICE_VERSION);
    set(self->transfer, CURLOPT_TIMEOUT_MS,
        (long)(call->timeout_ms || call->data ? call->timeout_ms : USUAL_TIMEOUT_MS));
    set(self->transfer, CURLOPT_WRITEFUNCTION, keep);
    set(self->transfer, CURLOPT_WRITEDATA, &self->received);
}

int kube_exchange_status(const struct exchange *self, const struct kube_client *client)
{
    long status = 0;

    client->curl->easy_getinfo(self->transfer, CURLINFO_RESPONSE_CODE, &status);
    return (int)status;
}

struct kube_answer kube_exchange_conclude(const struct exchange *self, struct kube_client *client,
                                          CURLcode code, bool is_stream)
{
    struct kube_answer answer = {.status =
                                     code == CURLE_OK ? kube_exchange_status(self, client) : 0};
    curl_off_t retry_after_s = 0;

    client->curl->easy_getinfo(self->transfer, CURLINFO_RETRY_AFTER, &retry_after_s);
    answer.retry_after_ms = min_i64(retry_after_s, MAX_RETRY_AFTER_S) * 1000;
    if (answer.status && !(is_stream && kube_succeeded(&answer)))
        answer.body = kube_parse(self->received.data, self->received.length);
    if (!answer.status)
        snprintf(answer.problem, sizeof(answer.problem), "cannot reach %.200s: %s",
                 client->credentials.server,
                 self->detail[0] ? self->detail : client->curl->easy_strerror(code));
    else if (answer.status == 401)
        snprintf(answer.problem, sizeof(answer.problem), "%.200s does not accept the credentials",
                 client->credentials.server);
    else if (!kube_succeeded(&answer) && *json_text_at(answer.body, "message"))
        snprintf(answer.problem, sizeof(answer.problem), "%s",
                 json_text_at(answer.body, "message"));
    else if (!kube_succeeded(&answer))
        snprintf(answer.problem, sizeof(answer.problem), "status %d: %.200s", answer.status,
                 buf_text(&self->received));
    if (answer.status == 401) {
        credentials_doubt(&client->credentials);
        client->reconnect_until_ms = clock_steady_ms() + RECONNECT_MS;
    }
    if (!answer.status)
        client->waking_until_ms = clock_steady_ms() + WAKING_MS;
    if (answer.status == 403 && clock_steady_ms() < client->waking_until_ms)
        answer.status = 503;
    return answer;
}

void kube_exchange_clear(struct exchange *self, const struct kube_client *client)
{
    client->curl->slist_free_all(take_ptr(&self->headers));
    client->curl->slist_free_all(take_ptr(&self->detours));
    buf_clear(&self->received);
}
