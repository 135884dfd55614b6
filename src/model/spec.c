#include "model/spec.h"

#include "model/field.h"

#include <ctype.h>

#define NAME_CHARACTERS TEXT_ALPHANUMERIC "._-"

struct spec spec_empty(void)
{
    struct spec spec = {0};

    for (size_t i = 0; i < spec_n_fields; i++)
        if (field_is_number(&spec_fields[i]))
            *(int64_t *)field_slot(&spec_fields[i], &spec) = UNSET;
    return spec;
}

void spec_clear(struct spec *spec)
{
    for (size_t i = 0; i < spec_n_fields; i++) {
        if (spec_fields[i].kind == FIELD_TEXT)
            replace_string(field_slot(&spec_fields[i], spec), NULL);
        else if (spec_fields[i].kind == FIELD_LIST)
            strv_clear(field_slot(&spec_fields[i], spec));
    }
}

struct spec spec_copy(const struct spec *spec)
{
    struct spec copy = *spec;

    for (const struct field *field = spec_fields; field < spec_fields + spec_n_fields; field++) {
        char **text = field_slot(field, &copy);
        struct strv *list = field_slot(field, &copy);

        if (field->kind == FIELD_TEXT)
            *text = xstrdup(*text);
        else if (field->kind == FIELD_LIST)
            *list = strv_copy(list);
    }
    return copy;
}

int spec_check_name(const char *name, struct error *err)
{
    size_t length = strlen(name);

    if (length == 0 || length > SPEC_MAX_NAME_LENGTH)
        return error_invalid(err, "the name has %zu characters, and must have 1 to %d.", length,
                             SPEC_MAX_NAME_LENGTH);
    if (strspn(name, NAME_CHARACTERS) != length || !isalnum((unsigned char)name[0]))
        return error_invalid(err,
                             "the name \"%s\" must start with a letter or digit, and hold only "
                             "those and \".\", \"_\" and \"-\".",
                             name);
    if (strspn(name, "0123456789") == length)
        return error_invalid(err, "the name \"%s\" would be taken for an id. Try job-%s.", name,
                             name);
    return 0;
}

static void lay_over(struct bounds *bounds, struct bounds change)
{
    if (change.request != UNSET)
        bounds->request = change.request;
    if (change.limit != UNSET)
        bounds->limit = change.limit;
}

static void lay_gpu_over(struct gpu_request *gpu, const struct gpu_request *change)
{
    static const struct bounds none = {UNSET, UNSET};
    bool portion = bounds_stated(&change->portion), size = bounds_stated(&change->memory_bytes);
    /* A count alone means whole GPUs, as it does in a submission. */
    bool other_kind = change->mig_profile || (change->count != UNSET && !portion && !size);

    if (size || other_kind || (portion && gpu_request_is_whole(gpu)))
        gpu->portion = none;
    if (portion || other_kind)
        gpu->memory_bytes = none;
    if (portion || size || other_kind)
        replace_string(&gpu->mig_profile, xstrdup(change->mig_profile));
    if (change->model || change->count == 0)
        replace_string(&gpu->model, xstrdup(change->model));
    if (change->count != UNSET || gpu->count == 0)
        gpu->count = change->count;
    if (change->view != UNSET)
        gpu->view = change->view;
    lay_over(&gpu->portion, change->portion);
    lay_over(&gpu->memory_bytes, change->memory_bytes);
}

void resources_lay_over(struct resources *resources, const struct resources *change)
{
    if (change->disk_bytes != UNSET)
        resources->disk_bytes = change->disk_bytes;
    if (resources_want_shm(change)) {
        resources->shm_bytes = change->shm_bytes;
        resources->shm_auto = change->shm_auto;
    }
    lay_over(&resources->cpu_millis, change->cpu_millis);
    lay_over(&resources->memory_bytes, change->memory_bytes);
    lay_gpu_over(&resources->gpu, &change->gpu);
    if (change->extended.count) {
        strv_clear(&resources->extended);
        resources->extended = strv_copy(&change->extended);
    }
}

int spec_with_resources(const struct spec *spec, const struct resources *change,
                        struct spec *ret_spec, struct error *err)
{
    *ret_spec = spec_copy(spec);
    resources_lay_over(&ret_spec->resources, change);
    return spec_check_resources(ret_spec, err);
}

struct word spec_name_from_command(const struct strv *command)
{
    const char *path = command->items[0];
    size_t extension = 0;

    for (size_t i = 0; i < command->count && !extension; i++) {
        const char *item = command->items[i];

        if ((text_ends_with(item, ".py") || text_ends_with(item, ".sh")) && !strchr(item, ' ')) {
            path = item;
            extension = 3;
        } else if (i == 2 && text_equal(command->items[1], "-m") && strstr(path, "python")) {
            path = item;
            break;
        }
    }

    const char *base = strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
    size_t length = strlen(base) - extension;
    struct error ignored;

    for (; length && !isalnum((unsigned char)*base); length--)
        base++;

    struct word name = word_format("%.*s", (int)min_i64(length, SPEC_MAX_NAME_LENGTH), base);

    for (char *c = name.text; *c; c++)
        if (!strchr(NAME_CHARACTERS, *c))
            *c = '-';
    return spec_check_name(name.text, &ignored) == 0 ? name : word_format("job");
}

struct word spec_default_name(const struct spec *spec)
{
    bool shell = spec->command.count == 3 && text_equal(spec->command.items[1], "-c") &&
                 spec->replace_entrypoint;
    auto_strv struct strv words =
        shell ? strv_split(spec->command.items[2], " \t\n;") : (struct strv){0};

    if (!spec->command.count) {
        const char *slash = strrchr(spec->image, '/');

        words = strv_split(slash ? slash + 1 : spec->image, ":@");
    }
    return spec_name_from_command(words.count           ? &words
                                  : spec->command.count ? &spec->command
                                                        : &(struct strv){(char *[]){"job"}, 1});
}
