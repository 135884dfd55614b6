#include "model/volume.h"

#include "model/label.h"

/* "claim:/data" is a folder of that name. */
bool volume_is_claim(const char *text)
{
    const char *name = text_after(text, "claim:") ?: text_after(text, "pvc:");

    return name && *name != '/';
}

int volume_parse(const char *text, struct volume *ret_volume, struct error *err)
{
    bool is_claim = volume_is_claim(text);
    auto_strv struct strv parts = strv_split(is_claim ? strchr(text, ':') : text, ":");
    const char *last = parts.count > 1 ? parts.items[parts.count - 1] : "";
    bool read_only = text_equal(last, "ro");
    size_t n_paths = parts.count - (read_only || text_equal(last, "rw"));

    *ret_volume = (struct volume){0};
    if (n_paths < 1 || n_paths > 2 || *text == ':' || text_ends_with(text, ":"))
        return error_invalid(err, "expected HOST:INSIDE or HOST:INSIDE:ro, as in /data:/data.");

    const char *source = parts.items[0], *target = parts.items[n_paths - 1];

    if (is_claim && label_check_object_name(source, err) < 0)
        return error_result(err);
    if (is_claim && n_paths == 1)
        return error_invalid(err, "expected claim:NAME:INSIDE, as in claim:datasets:/data.");
    if ((!is_claim && *source != '/') || *target != '/')
        return error_invalid(err, "%.200s must be an absolute path.",
                             !is_claim && *source != '/' ? source : target);
    if (!target[strspn(target, "/")])
        return error_invalid(err, "a volume cannot cover the container's root.");
    *ret_volume = (struct volume){xstrdup(source), xstrdup(target), read_only, is_claim};
    return 0;
}

void volume_clear(struct volume *volume)
{
    replace_string(&volume->source, NULL);
    replace_string(&volume->target, NULL);
}
