/* A file for `apply`, in YAML or JSON: workloads, targets and configs. */
#include "fuzz.h"
#include "round_trip.h"

#include "model/manifest/manifest.h"

/* What we print as YAML reads back with the same types. */
static void print_and_read(const struct item *document)
{
    auto_json json_t *value = item_to_typed_json(document);
    auto_free char *text = document_to_yaml(value);
    auto_documents struct documents documents = {0};
    struct error err;

    /* Aliases may stand for more than a file can hold. */
    if (document->kind != ITEM_MAP || !document->count || strlen(text) > 1 << 20)
        return;
    require_accepted(documents_read(&documents, "printed", text, strlen(text), &err));
    require(documents.list->count == 1);

    auto_json json_t *again = item_to_typed_json(documents.list->entries[0].value);

    /* As text, since a real is printed with 15 digits. */
    auto_free char *before = json_compact(value), *after = json_compact(again);

    require(text_equal(before, after));
}

void fuzz_one(const struct buf *input)
{
    auto_documents struct documents documents = {0};
    auto_manifests struct manifests manifests = {0};
    auto_spec struct spec flags = spec_empty();
    struct error err;

    if (!accepts(documents_read(&documents, "input", input->data, input->length, &err)))
        return;
    for (size_t i = 0; i < documents.list->count; i++)
        print_and_read(documents.list->entries[i].value);
    if (!accepts(manifests_read(&manifests, "input", input->data, input->length, &err)))
        return;
    for (size_t i = 0; i < manifests.catalog.count; i++)
        round_trip_entry(manifests.catalog.items[i].kind, NULL,
                         manifests.catalog.items[i].document);
    if (!accepts(manifests_complete(&manifests, &flags, &err)))
        return;
    for (size_t i = 0; i < manifests.count; i++) {
        round_trip_spec(&manifests.items[i].spec);
        if (!accepts(spec_check(&manifests.items[i].spec, SPEC_BY_PATH, &err)))
            require(manifest_locate(&manifests.items[i], &err) < 0);
    }
}
