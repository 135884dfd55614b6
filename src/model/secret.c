#include "model/secret.h"

#include "model/label.h"

static bool is_word(const char *text)
{
    return *text && !text[strspn(text, TEXT_ALPHANUMERIC "._-")];
}

int secret_parse(const char *text, struct secret *ret_secret, struct error *err)
{
    const char *mark = text + strcspn(text, "=:"), *slash = strchr(mark, '/');

    *ret_secret = (struct secret){0};
    if (*mark == '=' && slash)
        *ret_secret = (struct secret){.variable = xstrndup(text, mark - text),
                                      .name = xstrndup(mark + 1, slash - mark - 1),
                                      .key = xstrdup(slash + 1)};
    else if (!*mark || (*mark == ':' && mark[1] == '/' && mark[2]))
        *ret_secret = (struct secret){.name = xstrndup(text, mark - text),
                                      .folder = *mark ? xstrdup(mark + 1) : NULL};
    if (!ret_secret->name ||
        (ret_secret->key && !(is_word(ret_secret->key) && is_word(ret_secret->variable))))
        return error_invalid(
            err, "expected NAME, VARIABLE=NAME/KEY or NAME:/FOLDER, where NAME is a Secret's.");
    return label_check_object_name(ret_secret->name, err);
}

void secret_clear(struct secret *secret)
{
    free(secret->name);
    free(secret->variable);
    free(secret->key);
    free(secret->folder);
    *secret = (struct secret){0};
}
