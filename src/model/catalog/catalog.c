#include "model/catalog/private.h"

char *catalog_key(const json_t *entry)
{
    return xasprintf("%s/%s", json_text_at(entry, "namespace"), json_text_at(entry, "name"));
}

static int keep_name(const json_t *old, const json_t *entry, const char *key, struct error *err)
{
    if (!old || json_equal(json_at(old, key), json_at(entry, key)))
        return 0;
    error_set(err, true, EINVAL, "this cannot be changed. Create another, and delete this one.");
    return keys_blame(err, key);
}

static int check_size(enum catalog_kind kind, const json_t *value, struct error *err)
{
    if (json_dumpb(value, NULL, 0, JSON_COMPACT) > (size_t)CATALOG_MAX_ENTRY_BYTES)
        return error_refuse(err, EFBIG, "a %s has at most %d KiB of JSON.", catalog_kind_name(kind),
                            CATALOG_MAX_ENTRY_BYTES / 1024);
    return 0;
}

int catalog_read(enum catalog_kind kind, const json_t *old, const json_t *document,
                 json_t **ret_entry, struct error *err)
{
    /* The nulls keep their places, so that the name is printed first. */
    auto_json json_t *entry = old ? json_deep_copy(old) : json_pack("{sn sn}", "name", "namespace");

    if (!json_is_object(document))
        return error_invalid(err, "a %s must be a JSON object.", catalog_kind_name(kind));
    if (check_size(kind, document, err) < 0)
        return error_result(err);
    if ((kind == CATALOG_TARGET ? target_change : config_change)(entry, document, err) < 0)
        return keys_explain(err);
    if (!json_is_string(json_at(entry, "namespace")))
        json_put(entry, "namespace", json_string(CATALOG_DEFAULT_NAMESPACE));
    if (keep_name(old, entry, "name", err) < 0 || keep_name(old, entry, "namespace", err) < 0)
        return keys_explain(err);
    if (check_size(kind, entry, err) < 0)
        return error_result(err);
    *ret_entry = take_ptr(&entry);
    return 0;
}
