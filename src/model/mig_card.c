#include "model/mig_card.h"

#include <stdio.h>

const struct mig_profile *mig_card_profile(const struct mig_card *card, const char *name)
{
    for (size_t i = 0; i < card->n_profiles; i++)
        if (text_equal(card->profiles[i].name, name))
            return &card->profiles[i];
    return NULL;
}

void mig_card_count(struct mig_card *card, const struct booking *booking, int sign)
{
    const struct mig_profile *profile = mig_card_profile(card, booking->mig_profile);

    if (booking->mig_start == UNSET) {
        for (size_t i = 0; i < card->n_present; i++)
            if (text_equal(card->present[i].instance.uuid, booking->mig_uuid))
                card->present[i].booked += sign;
    } else if (profile) {
        uint8_t slices = mig_slices(booking->mig_start, profile->memory_slices);

        card->booked_slices = 0;
        for (size_t i = 0; i < ARRAY_LEN(card->n_on_slice); i++) {
            card->n_on_slice[i] += sign * (slices >> i & 1);
            card->booked_slices |= (card->n_on_slice[i] > 0) << i;
        }
        card->n_booked[profile - card->profiles] += sign;
    }
}

void mig_card_forget_use(struct mig_card *card)
{
    for (size_t i = 0; i < card->n_present; i++) {
        card->present[i].booked = 0;
        card->present[i].busy = false;
    }
    memset(card->n_on_slice, 0, sizeof(card->n_on_slice));
    memset(card->n_booked, 0, sizeof(card->n_booked));
    card->booked_slices = 0;
}

static json_t *profile_to_json(const struct mig_profile *profile)
{
    json_t *starts = json_array();

    for (int start = 0; start < 8; start++)
        if (profile->starts & 1U << start)
            json_array_append_new(starts, json_integer(start));
    return json_pack("{so sI si si si so}", "name", json_text(profile->name), "memory_mib",
                     (json_int_t)profile->memory_mib, "compute_slices", profile->compute_slices,
                     "memory_slices", profile->memory_slices, "most", profile->most, "starts",
                     starts);
}

static json_t *presence_to_json(const struct mig_presence *presence)
{
    const struct mig_instance *instance = &presence->instance;

    return json_pack("{so so so si sb sb}", "profile", json_text(instance->profile), "uuid",
                     json_text(instance->uuid), "start",
                     json_optional(instance->start == MIG_START_UNKNOWN ? UNSET : instance->start),
                     "memory_slices", instance->memory_slices, "ours", presence->ours, "busy",
                     presence->busy);
}

json_t *mig_card_to_json(const struct mig_card *card)
{
    json_t *profiles = json_array(), *instances = json_array();

    for (size_t i = 0; i < card->n_profiles; i++)
        json_array_append_new(profiles, profile_to_json(&card->profiles[i]));
    for (size_t i = 0; i < card->n_present; i++)
        json_array_append_new(instances, presence_to_json(&card->present[i]));
    return json_pack("{sb so so}", "may_configure", card->may_configure, "profiles", profiles,
                     "instances", instances);
}

static struct mig_profile profile_from_json(const json_t *document)
{
    const json_t *starts = json_at(document, "starts");
    struct mig_profile profile = {.memory_mib = json_int_at(document, "memory_mib"),
                                  .compute_slices = json_int_at(document, "compute_slices"),
                                  .memory_slices = json_int_at(document, "memory_slices"),
                                  .most = json_int_at(document, "most")};

    snprintf(profile.name, sizeof(profile.name), "%s", json_text_at(document, "name"));
    for (size_t i = 0; i < json_array_size(starts); i++)
        profile.starts |= mig_slices(json_integer_value(json_array_get(starts, i)), 1);
    return profile;
}

static struct mig_presence presence_from_json(const json_t *document)
{
    int64_t start = json_int_at(document, "start");
    struct mig_presence presence = {.instance.start = start < 0 ? MIG_START_UNKNOWN : start,
                                    .instance.memory_slices =
                                        json_int_at(document, "memory_slices"),
                                    .ours = json_flag_at(document, "ours"),
                                    .busy = json_flag_at(document, "busy")};

    snprintf(presence.instance.profile, MIG_NAME_SIZE, "%s", json_text_at(document, "profile"));
    snprintf(presence.instance.uuid, MIG_UUID_SIZE, "%s", json_text_at(document, "uuid"));
    return presence;
}

struct mig_card *mig_card_from_json(const json_t *document)
{
    const json_t *profiles = json_at(document, "profiles"),
                 *instances = json_at(document, "instances");
    struct mig_card *card = xcalloc(1, sizeof(*card));

    card->may_configure = json_flag_at(document, "may_configure");
    card->n_profiles = min_i64(json_array_size(profiles), MIG_MAX_PROFILES);
    for (size_t i = 0; i < card->n_profiles; i++)
        card->profiles[i] = profile_from_json(json_array_get(profiles, i));
    card->n_present = min_i64(json_array_size(instances), MIG_MAX_INSTANCES);
    for (size_t i = 0; i < card->n_present; i++)
        card->present[i] = presence_from_json(json_array_get(instances, i));
    return card;
}
