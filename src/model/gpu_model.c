#include "model/gpu_model.h"

#include "base/strv.h"

#include <ctype.h>
#include <strings.h>

static struct strv words_of(const char *name)
{
    static const char *const brands[] = {"NVIDIA", "Tesla", "GeForce"};
    auto_strv struct strv all = strv_split(name, " -_");
    struct strv words = {0};

    for (size_t i = 0; i < all.count; i++) {
        bool brand = false;

        for (size_t j = 0; j < ARRAY_LEN(brands); j++)
            brand |= strcasecmp(all.items[i], brands[j]) == 0;
        if (!brand)
            strv_add(&words, all.items[i]);
    }
    return words;
}

/* Returns 80 for "80G", "80GB" and "80GiB", and 0 for a word that is not a size. */
static int64_t size_in_word(const char *word)
{
    size_t digits = strspn(word, "0123456789");
    const char *unit = word + digits;

    if (digits == 0 || digits > 4 || toupper((unsigned char)*unit) != 'G')
        return 0;
    unit += 1 + (tolower((unsigned char)unit[1]) == 'i');
    return !*unit || strcasecmp(unit, "B") == 0 ? strtol(word, NULL, 10) : 0;
}

/* Error correction takes up to a sixteenth of the size on the box: a 16 GB T4 has 15 GiB. */
static bool size_matches(int64_t nominal_gb, int64_t total_mib)
{
    return total_mib * 100 >= nominal_gb * 1024 * 90 && total_mib * 100 <= nominal_gb * 1024 * 101;
}

/* "RTX4090" is found in "RTX 4090" too. */
static bool has_word(const struct strv *words, const char *wanted)
{
    for (size_t first = 0; first < words->count; first++) {
        const char *rest = wanted;

        for (size_t i = first; i < words->count; i++) {
            size_t length = strlen(words->items[i]);

            if (strncasecmp(rest, words->items[i], length) != 0)
                break;
            rest += length;
            if (!*rest)
                return true;
        }
    }
    return false;
}

static bool same_words(const struct strv *a, const struct strv *b)
{
    for (size_t i = 0; i < a->count && i < b->count; i++)
        if (strcasecmp(a->items[i], b->items[i]) != 0)
            return false;
    return a->count == b->count;
}

bool gpu_model_matches(const char *model, const char *nvml_name, int64_t total_mib)
{
    auto_strv struct strv wanted = words_of(model), present = words_of(nvml_name);

    /* A card answers to its full name whatever its size: a "GH200 480GB" has 96 GB. */
    if (wanted.count && same_words(&wanted, &present))
        return true;
    for (size_t i = 0; i < wanted.count; i++) {
        int64_t size = size_in_word(wanted.items[i]);

        if (size ? !size_matches(size, total_mib) : !has_word(&present, wanted.items[i]))
            return false;
    }
    return wanted.count > 0;
}

static bool names_family(const char *name, const struct catalog_model *entry)
{
    auto_strv struct strv words = words_of(name);

    return has_word(&words, entry->family);
}

const struct catalog_model *gpu_model_find(const char *model)
{
    for (size_t i = 0; i < CATALOG_N_MODELS; i++) {
        const struct catalog_model *entry = &catalog_models[i];

        if (names_family(model, entry) &&
            gpu_model_matches(model, entry->nvml_name, entry->total_mib))
            return entry;
    }
    return NULL;
}

struct word gpu_model_canonical(const char *typed)
{
    auto_strv struct strv words = words_of(typed);
    int64_t size = words.count == 2 ? size_in_word(words.items[1]) : 0;

    for (size_t i = 0; i < CATALOG_N_MODELS && (words.count == 1 || size); i++) {
        const char *family = catalog_models[i].family;

        if (strcasecmp(words.items[0], family) == 0)
            return size ? word_format("%s %dG", family, (int)size) : word_format("%s", family);
    }
    return word_format("%s", typed);
}

struct word gpu_model_of_card(const char *nvml_name, int64_t total_mib)
{
    for (size_t i = 0; i < CATALOG_N_MODELS; i++)
        if (gpu_model_matches(catalog_models[i].name, nvml_name, total_mib))
            return word_format("%s", catalog_models[i].name);

    auto_strv struct strv words = words_of(nvml_name);
    auto_buf struct buf name = {0};

    for (size_t i = 0; i < words.count; i++)
        buf_join(&name, " ", words.items[i]);
    return word_format("%s", name.length ? name.data : nvml_name);
}

struct word gpu_model_label(const char *nvml_name)
{
    struct word label = word_format("%s", nvml_name);

    for (char *c = label.text; (c = strchr(c, ' '));)
        *c = '-';
    return label;
}

char *gpu_model_list(void)
{
    struct buf list = {0};

    for (size_t i = 0; i < CATALOG_N_MODELS; i++)
        buf_join(&list, ", ", catalog_models[i].name);
    return buf_take(&list);
}
