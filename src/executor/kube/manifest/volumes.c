/* What is mounted in a job's container. */
#include "executor/kube/manifest/private.h"
#include "model/secret.h"
#include "model/volume.h"

#define ANNOTATION_JOB_FILE "gpuslice/job-file"
#define KIT_SIZE "16Mi"

/* The part of a host's folder that an admin has opened to jobs. */
struct consent {
    int root_length;  /* of the source, that the admin named */
    const char *rest; /* the rest of it, or NULL without consent */
    bool read_only;
};

static struct consent find_consent(const struct kube_options *options, const char *source)
{
    struct consent best = {0};

    for (size_t i = 0; i < options->host_paths.count; i++) {
        const char *allowed = options->host_paths.items[i];
        bool read_only = text_ends_with(allowed, ":ro");
        int length = (int)strlen(allowed) - (read_only || text_ends_with(allowed, ":rw") ? 3 : 0);

        while (length && allowed[length - 1] == '/')
            length--;
        if (strncmp(source, allowed, length) == 0 && (!source[length] || source[length] == '/') &&
            (!best.rest || length > best.root_length))
            best =
                (struct consent){length, source + length + strspn(source + length, "/"), read_only};
    }
    return best;
}

static json_t *mount(const struct draft *draft, const char *name, const char *target,
                     const char *kind, json_t *taken)
{
    json_t *entry = json_pack("{ss so}", "name", name, "mountPath", json_text(target));

    if (!kube_find(json_at(draft->pod, "spec.volumes"), "name", name))
        manifest_append(draft->pod, "spec.volumes",
                        json_pack("{ss sO}", "name", name, kind, taken));
    json_decref(taken);
    manifest_append(draft->main, "volumeMounts", entry);
    return entry;
}

/* Two volumes of one claim keep a pod from starting, so its mounts share one. */
static struct word claim_volume_name(const struct draft *draft, const char *claim, size_t number)
{
    const json_t *earlier =
        kube_find(json_at(draft->pod, "spec.volumes"), "persistentVolumeClaim.claimName", claim);

    return earlier ? word_format("%s", json_text_at(earlier, "name"))
                   : word_format("gpuslice-claim-%zu", number);
}

static void add_volume(const struct draft *draft, const struct volume *volume, size_t number)
{
    struct consent consent =
        volume->is_claim ? (struct consent){0} : find_consent(draft->site->options, volume->source);
    /* Below the admin's folder the kubelet finds the way, and follows no link that leads out. */
    bool is_below = consent.rest && *consent.rest && consent.root_length;
    json_t *entry =
        volume->is_claim
            ? mount(draft, claim_volume_name(draft, volume->source, number).text, volume->target,
                    "persistentVolumeClaim", json_pack("{ss}", "claimName", volume->source))
            : mount(draft, word_format("gpuslice-host-%zu", number).text, volume->target,
                    "hostPath",
                    json_pack("{so}", "path",
                              is_below ? json_textf("%.*s", consent.root_length, volume->source)
                                       : json_text(volume->source)));

    if (is_below)
        json_put(entry, "subPath", json_text(consent.rest));
    if (volume->read_only || consent.read_only)
        json_put(entry, "readOnly", json_true());
}

static void add_own(const struct draft *draft)
{
    const struct spec *spec = &draft->order->spec;
    struct error ignored;

    for (size_t i = 0; i < spec->volumes.count; i++) {
        auto_volume struct volume volume = {0};

        if (volume_parse(spec->volumes.items[i], &volume, &ignored) == 0)
            add_volume(draft, &volume, i);
    }
    for (size_t i = 0; i < spec->secrets.count; i++) {
        auto_secret struct secret secret = {0};

        if (secret_parse(spec->secrets.items[i], &secret, &ignored) == 0 && secret.folder)
            mount(draft, word_format("gpuslice-secret-%zu", i).text, secret.folder, "secret",
                  json_pack("{ss}", "secretName", secret.name));
    }
}

void draft_add_volumes(const struct draft *draft)
{
    const struct spec *spec = &draft->order->spec;
    int64_t shm_bytes = spec->resources.shm_bytes;

    add_own(draft);
    mount(draft, "gpuslice-scratch", POD_SCRATCH, "emptyDir", json_object());
    /* Also unasked, since PyTorch's data loaders die in the 64 MiB that a pod gets otherwise. */
    if (!kube_find(json_at(draft->main, "volumeMounts"), "mountPath", "/dev/shm"))
        mount(draft, "gpuslice-shm", "/dev/shm", "emptyDir",
              json_pack("{ss so*}", "medium", "Memory", "sizeLimit",
                        shm_bytes == UNSET ? NULL : manifest_bytes(shm_bytes)));
    if (order_has_ledger(draft->site, draft->order, draft->rank))
        mount(draft, KIT_VOLUME, POD_KIT, "emptyDir",
              json_pack("{ss ss}", "medium", "Memory", "sizeLimit", KIT_SIZE));
    if (!spec->job_file)
        return;
    manifest_label(draft->pod, "annotations", ANNOTATION_JOB_FILE, json_text(spec->job_file));
    mount(draft, "gpuslice-job", JOB_FILE_FOLDER, "downwardAPI",
          json_pack("{s[{ss s{ss}}]}", "items", "path", JOB_FILE_NAME, "fieldRef", "fieldPath",
                    "metadata.annotations['" ANNOTATION_JOB_FILE "']"));
}

static int check_volume(const struct kube_options *options, const char *text, struct error *err)
{
    auto_volume struct volume volume = {0};
    auto_buf struct buf allowed = {0};

    if (volume_parse(text, &volume, err) < 0)
        return error_result(err);

    auto_strv struct strv steps = strv_split(volume.source, "/");

    if (text_equal(volume.target, POD_FOLDER) || text_after(volume.target, POD_FOLDER "/"))
        return error_invalid(err, "--volume %.200s: in a pod, " POD_FOLDER " is gpuslice's own.",
                             text);
    if (volume.is_claim ||
        (!strv_contains(&steps, "..") && find_consent(options, volume.source).rest))
        return 0;
    for (size_t i = 0; i < options->host_paths.count; i++)
        buf_join(&allowed, ", ", options->host_paths.items[i]);
    return error_refuse(
        err, EPERM,
        "--volume %.200s: a node's folder needs an admin's consent, in the setting "
        "host_paths%s%.400s. For a PersistentVolumeClaim: --volume claim:NAME:%.100s",
        text, allowed.length ? ", which has " : "", buf_text(&allowed), volume.target);
}

int volumes_check(const struct kube_options *options, const struct spec *spec, struct error *err)
{
    for (size_t i = 0; i < spec->volumes.count; i++)
        if (check_volume(options, spec->volumes.items[i], err) < 0)
            return error_blame(err, "volumes");
    return 0;
}
