/* The command line's part in a manifest. A flag wins over a file, and adds to its lists. */
#include "model/manifest/private.h"

static bool has_command(const struct spec *spec)
{
    return spec->command.count || spec->shell_line;
}

static void lay_over(struct manifest *manifest, const struct spec *flags)
{
    struct spec *spec = &manifest->spec;
    bool resources = false;

    if (has_command(flags)) {
        /* Of the file's own command, only its way of treating an entrypoint stays. */
        strv_clear(&spec->command);
        spec->replace_entrypoint |= spec->shell_line != NULL;
        replace_string(&spec->shell_line, NULL);
    }
    for (const struct field *field = spec_fields; field < spec_fields + spec_n_fields; field++) {
        if (!field_is_stated(field, flags))
            continue;

        bool resource = text_after(field->path, "resources.");

        resources |= resource;
        if (field->kind != FIELD_LIST || !field_is_stated(field, spec))
            origin_add(manifest, field->path, field->flag ? field->flag : field->path,
                       manifest->place, NULL);
        if (!resource)
            field_lay_over(field, spec, flags);
    }
    if (!resources)
        return;
    /* As `update` does, so that --gpu 8Gi replaces a portion. */
    spec->gpu_request_type = flags->gpu_request_type;
    resources_lay_over(&spec->resources, &flags->resources);
}

int manifests_complete(struct manifests *manifests, const struct spec *flags, struct error *err)
{
    bool command_lacking = false, image_lacking = false;

    if (manifests_order(manifests, err) < 0)
        return error_result(err);
    for (size_t i = 0; i < manifests->count; i++) {
        command_lacking |= !has_command(&manifests->items[i].spec);
        image_lacking |= !manifests->items[i].spec.image;
    }
    for (size_t i = 0; i < manifests->count; i++) {
        struct manifest *manifest = &manifests->items[i];
        struct spec *spec = &manifest->spec, share = *flags;

        /* What was given for the workloads that lack it is not meant for their neighbours. */
        if (command_lacking && has_command(spec)) {
            share.command = (struct strv){0};
            share.shell_line = NULL;
            share.replace_entrypoint &= !has_command(flags);
        }
        if (image_lacking && spec->image)
            share.image = NULL;
        lay_over(manifest, &share);
        if (manifest->elastic && gpu_stretch(&spec->resources.gpu, err) < 0)
            return manifest_locate(manifest, err);
        /* It ran on the host, whatever image its project has by now. */
        if (manifest->printed && !spec->image && has_command(spec))
            spec->image = xstrdup(SPEC_NO_IMAGE);
        if (manifest->printed && !spec->config)
            spec->config = xstrdup(SPEC_NO_CONFIG);
    }
    return 0;
}
