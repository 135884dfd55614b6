#include "cli/remote.h"

#include "abi/tls.h"
#include "base/file.h"
#include "base/home.h"
#include "base/process.h"
#include "base/sock.h"

#include <ctype.h>
#include <strings.h>
#include <unistd.h>

#define MAX_LOGIN_BYTES 65536
#define BLANKS " \t\r\n"

void remote_free(struct remote *remote)
{
    if (!remote)
        return;
    fd_close(&remote->tls);
    free(remote->url);
    free(remote->host_header);
    free(remote->prefix);
    free(remote->token);
    free(remote->ca_file);
    free(remote);
}

/* They go into a request's head as they are. */
static bool is_one_word(const char *text)
{
    for (; *text; text++)
        if (!isgraph((unsigned char)*text))
            return false;
    return true;
}

static char *trimmed(const char *text, const char *from_end)
{
    text += strspn(text, BLANKS);

    size_t length = strlen(text);

    while (length && strchr(from_end, text[length - 1]))
        length--;
    return xstrndup(text, length);
}

static int read_url(struct remote *remote, const char *typed, struct error *err)
{
    auto_free char *url = trimmed(typed, BLANKS "/");
    const char *mark = strstr(url, "://"), *rest = mark ? mark + strlen("://") : url;

    /* Without a scheme, the safe one. */
    remote->secure = !mark || strncasecmp(url, "https://", rest - url) == 0;
    if (!remote->secure && strncasecmp(url, "http://", rest - url) != 0)
        return error_invalid(err, "expected https:// or http://.");
    if (!is_one_word(rest) || strpbrk(rest, "@?#"))
        return error_invalid(err, "expected an address such as https://gpus.example.org:8443.");
    remote->host_header = xstrndup(rest, strcspn(rest, "/"));
    remote->prefix = xstrdup(rest + strlen(remote->host_header));
    if (text_ends_with(remote->prefix, "/api/v1"))
        remote->prefix[strlen(remote->prefix) - strlen("/api/v1")] = '\0';
    remote->url =
        xasprintf("http%s://%s%s", remote->secure ? "s" : "", remote->host_header, remote->prefix);
    return tcp_address_parse(remote->host_header, remote->secure ? 443 : 80, &remote->address, err);
}

static int set_token(struct remote *remote, const char *token, struct error *err)
{
    if (!token || !*token)
        return 0;
    replace_string(&remote->token, trimmed(token, BLANKS));
    return is_one_word(remote->token)
               ? 0
               : error_invalid(err, "the token has spaces or odd characters in it.");
}

int remote_new(const char *url, const char *token, const char *ca_file, struct remote **ret_remote,
               struct error *err)
{
    struct remote *remote = xcalloc(1, sizeof(*remote));

    remote->tls = -1;
    remote->ca_file = ca_file && *ca_file ? xstrdup(ca_file) : NULL;

    int result = read_url(remote, url, err) < 0 ? error_prefix(err, "the server's address: ")
                                                : set_token(remote, token, err);

    if (result < 0)
        remote_free(remote);
    else
        *ret_remote = remote;
    return result;
}

char *remote_login_path(void)
{
    auto_free char *folder = home_personal_path();

    return folder ? xasprintf("%s/" HOME_LOGIN, folder) : NULL;
}

int remote_find(struct remote **ret_remote, struct error *err)
{
    const char *url = getenv(REMOTE_URL_ENV);
    auto_free char *path = text_equal(url, HOME_LOCAL_URL) ? NULL : remote_login_path();
    auto_json json_t *login = path ? json_read_file(AT_FDCWD, path, MAX_LOGIN_BYTES) : NULL;

    if (!url || !*url)
        url = json_string_value(json_at(login, "url"));
    if (!url || text_equal(url, HOME_LOCAL_URL))
        return 0;
    if (remote_new(url, getenv(REMOTE_TOKEN_ENV), getenv(REMOTE_CA_FILE_ENV), ret_remote, err) < 0)
        return error_result(err);

    struct remote *remote = *ret_remote;

    /* A token goes to no server but the one that it was kept for. */
    if (!text_equal(remote->url, json_text_at(login, "url")))
        return 0;
    if (!remote->ca_file)
        remote->ca_file = json_to_bytes(json_at(login, "ca_file"));
    return remote->token ? 0 : set_token(remote, json_text_at(login, "token"), err);
}

/* Byte by byte, since what follows the line is not ours. */
static int read_verdict(int fd, struct error *err)
{
    auto_buf struct buf line = {0};
    char byte = 0;

    while (TEMP_FAILURE_RETRY(read(fd, &byte, 1)) == 1 && byte != '\n')
        buf_add(&line, &byte, 1);
    if (byte != '\n')
        return error_fail(err, ECHILD, TLS_PROGRAM " has ended. It needs OpenSSL's libraries.");
    if (!line.length)
        return 0;
    return error_fail(err, line.data[0] == TLS_UNREACHABLE ? ECONNREFUSED : EPROTO, "%s",
                      line.data + 1);
}

static int connect_securely(struct remote *remote, struct error *err)
{
    struct word port = word_format("%d", remote->address.port);
    char *arguments[] = {TLS_PROGRAM, "connect",       remote->address.host,
                         port.text,   remote->ca_file, NULL};
    int ends[2];

    if (remote->tls < 0 && (remote->tls = process_spawn_part(arguments, NULL, 0, err)) < 0)
        return remote->tls;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_sys(err, errno, "cannot reach %.300s", remote->url);

    auto_close int ours = ends[0];

    sock_send(remote->tls, json_object(), ends[1]);
    close(ends[1]);
    return read_verdict(ours, err) < 0 ? error_result(err) : take_fd(&ours);
}

int remote_connect(struct remote *remote, struct error *err)
{
    if (remote->secure)
        return connect_securely(remote, err);

    int fd = tcp_connect(&remote->address, err);

    return fd >= 0 || fd == -ENXIO ? fd : error_fail(err, ECONNREFUSED, "%s", err->message);
}
