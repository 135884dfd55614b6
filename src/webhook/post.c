#include "webhook/post.h"

#include "base/libcurl.h"

#include <inttypes.h>
#include <stdio.h>

#define CONNECT_TIMEOUT_MS 10000L
#define MAX_RETRY_AFTER_S 3600

/* The start of the answer's body. */
struct answer {
    char text[64];
    size_t length;
};

/* Taking less than is offered ends the transfer, so an answer without end costs nothing. */
static size_t keep_start(const char *bytes, size_t size, size_t count, void *context)
{
    struct answer *answer = context;
    size_t taken = min_i64(size * count, sizeof(answer->text) - 1 - answer->length);

    memcpy(answer->text + answer->length, bytes, taken);
    answer->length += taken;
    return taken;
}

/* libcurl leaves these variables to the program that uses it. */
static void choose_authorities(const struct libcurl *curl, CURL *handle)
{
    const char *file = getenv("CURL_CA_BUNDLE"), *folder = getenv("SSL_CERT_DIR");

    if (!file || !*file)
        file = getenv("SSL_CERT_FILE");
    if (file && *file)
        curl->easy_setopt(handle, CURLOPT_CAINFO, file);
    if (folder && *folder)
        curl->easy_setopt(handle, CURLOPT_CAPATH, folder);
}

/* Slack says what is wrong in one word, such as "no_service". Any other page may quote the URL. */
static bool is_error_word(const struct answer *answer, const char *url)
{
    return strspn(answer->text, "abcdefghijklmnopqrstuvwxyz_") == answer->length &&
           !strstr(url, answer->text);
}

static void judge_status(struct post_result *result)
{
    int64_t status = result->status;

    result->verdict = status < 300                                      ? POST_ACCEPTED
                      : status == 408 || status == 429 || status >= 500 ? POST_FAILED
                                                                        : POST_REFUSED;
    result->cause =
        word_format("the receiver answered HTTP %" PRId64 "%s", status,
                    status / 100 == 3 ? ", and redirects are not followed; set the final URL" : "");
}

static void transfer(const struct libcurl *curl, CURL *handle, const char *url,
                     struct post_result *result)
{
    char problem[CURL_ERROR_SIZE] = "";
    struct answer answer = {0};
    curl_off_t retry_after_s = 0;
    long status = 0;

    curl->easy_setopt(handle, CURLOPT_URL, url);
    curl->easy_setopt(handle, CURLOPT_ERRORBUFFER, problem);
    curl->easy_setopt(handle, CURLOPT_WRITEFUNCTION, keep_start);
    curl->easy_setopt(handle, CURLOPT_WRITEDATA, &answer);

    CURLcode code = curl->easy_perform(handle);

    curl->easy_setopt(handle, CURLOPT_ERRORBUFFER, NULL);
    curl->easy_getinfo(handle, CURLINFO_RESPONSE_CODE, &status);
    curl->easy_getinfo(handle, CURLINFO_RETRY_AFTER, &retry_after_s);
    /* Once there is a status, it does not matter how the rest of the answer fares. */
    if (status >= 200) {
        result->status = status;
        result->retry_after_ms = min_i64(max_i64(0, retry_after_s), MAX_RETRY_AFTER_S) * 1000;
        judge_status(result);
        if (result->verdict != POST_ACCEPTED && is_error_word(&answer, url))
            snprintf(result->detail, sizeof(result->detail), "%s", answer.text);
        return;
    }
    result->cause = word_format("%.120s", curl->easy_strerror(code));
    /* libcurl may quote a URL that it cannot read. */
    if (code != CURLE_URL_MALFORMAT)
        snprintf(result->detail, sizeof(result->detail), "%s", problem);
}

struct post_result post_json(const char *url, const char *body)
{
    struct post_result result = {.verdict = POST_FAILED};
    struct error err;
    const struct libcurl *curl = libcurl_load(&err);

    if (!curl) {
        result.cause = word_format(LIBCURL_MISSING);
        snprintf(result.detail, sizeof(result.detail), "%.*s", (int)sizeof(result.detail) - 1,
                 err.message);
        return result;
    }
    if (!body)
        return (struct post_result){.verdict = POST_ACCEPTED};

    CURL *handle = curl->easy_init();

    if (!handle) {
        result.cause = word_format("libcurl cannot start");
        return result;
    }

    struct curl_slist *headers = curl->slist_append(NULL, "Content-Type: application/json");

    /* Or an older libcurl would wait for a "100 Continue" that many receivers never send. */
    headers = curl->slist_append(headers, "Expect:");
    curl->easy_setopt(handle, CURLOPT_HTTPHEADER, headers);
    curl->easy_setopt(handle, CURLOPT_POSTFIELDS, body);
    curl->easy_setopt(handle, CURLOPT_USERAGENT, "gpuslice/" GPUSLICE_VERSION);
    curl->easy_setopt(handle, CURLOPT_FOLLOWLOCATION, 0L);
    curl->easy_setopt(handle, CURLOPT_CONNECTTIMEOUT_MS, CONNECT_TIMEOUT_MS);
    curl->easy_setopt(handle, CURLOPT_TIMEOUT_MS, (long)SENDER_TIMEOUT_MS);
    choose_authorities(curl, handle);
    transfer(curl, handle, url, &result);
    curl->easy_cleanup(handle);
    curl->slist_free_all(headers);
    return result;
}
