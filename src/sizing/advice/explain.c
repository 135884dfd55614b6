/* Advice with its grounds, for people to judge. */
#include "abi/catalog.h"
#include "model/amounts.h"
#include "sizing/advice/advice.h"

#include <inttypes.h>
#include <math.h>

/* Such a job would slow its neighbours, and they it. */
#define BUSY_PERCENT 50

#define STEADY_SPREAD 0.05
#define US_PER_HOUR 3.6e9

struct totals {
    int64_t n_complete, n_with_gpu;
    int64_t disk_bytes, utilization; /* or UNSET */
    double booked_us, held_ms;
};

static struct totals add_up(const struct history *history)
{
    struct totals totals = {.disk_bytes = UNSET};
    struct usage usage = {0};

    for (const struct run *run = history->runs; run < history->runs + history->count; run++) {
        totals.n_complete += run->gpu.complete && run->memory.complete;
        totals.n_with_gpu += run->gpu.room_bytes != UNSET;
        totals.disk_bytes = max_i64(totals.disk_bytes, run->disk_bytes);
        totals.booked_us += (double)run->booked_us;
        totals.held_ms += (double)run->held_ms;
        usage.gpu_busy_ms += run->gpu_busy_ms;
        usage.gpu_measured_ms += run->gpu_measured_ms;
    }
    totals.utilization = usage_mean_utilization(&usage);
    return totals;
}

static void add_confidence(json_t *document, const struct advice *advice,
                           const struct history *history)
{
    bool of_gpu = advice->gpu.peak_bytes > 0;
    const struct forecast *main = of_gpu ? &advice->gpu : &advice->memory;
    int64_t n = main->n_complete;
    const char *level = "low";
    json_t *why;

    if (!history->count || main->bytes == UNSET) {
        level = "none";
        why = json_text("No run of it has been measured yet.");
    } else if (advice->gpu.ran_out || advice->memory.ran_out) {
        why = json_text("It ran out of memory, which shows only that it needs more.");
    } else if (!advice_is_founded(history)) {
        why = json_text("No run has finished, so its peak may be yet to come.");
    } else if (n < 2) {
        why = json_text("Only one run shows its peak, and other data may need more.");
    } else {
        level = n >= 5 && main->spread <= STEADY_SPREAD ? "high" : n >= 3 ? "medium" : "low";
        why = json_textf("Over %" PRId64 " runs, its peak of %s memory varies by %.0f%%%s.", n,
                         of_gpu ? "GPU" : "host", 100 * main->spread,
                         main->growth > 0
                             ? word_format(" and grows by %.1f%% a run", 100 * main->growth).text
                             : "");
    }
    json_put(document, "confidence", json_string(level));
    json_put(document, "confidence_reason", why);
}

static void note_shortage(json_t *notes, const struct forecast *forecast, int64_t given_bytes,
                          const char *memory)
{
    bool too_little = given_bytes > 0 && given_bytes < forecast->peak_bytes;

    if (forecast->ran_out && forecast->peak_bytes > 0 && !too_little)
        json_array_append_new(
            notes,
            json_textf("It ran out of %s memory, so %s is only a lower bound. The advice is a "
                       "next try, and --auto-size goes on by itself.",
                       memory, quantity_approximate_bytes(forecast->peak_bytes).text));
    if (too_little)
        json_array_append_new(
            notes, json_textf("The most %s memory that it can have here is %s, which is less than "
                              "it needs.",
                              memory, quantity_approximate_bytes(given_bytes).text));
}

json_t *advice_notes(const struct advice *advice, const struct history *history,
                     const struct spec *asked)
{
    struct totals totals = add_up(history);
    const struct resources *resources = &advice->spec.resources;
    json_t *notes = json_array();

    if (advice->gpu_bytes == 0)
        json_array_append_new(notes, json_text("It never used its GPU. If it was meant to, check "
                                               "that its framework is built for CUDA."));
    else if (resources->gpu.count < asked->resources.gpu.count)
        json_array_append_new(notes, json_textf("It used only %" PRId64 " of its %" PRId64 " GPUs.",
                                                resources->gpu.count, asked->resources.gpu.count));
    if (advice->follows_slice)
        json_array_append_new(
            notes,
            json_textf("%s, as vLLM's does, or a batch size taken from GPU_FRACTION. Its peak "
                       "does not show what it needs, so the size is left to you.",
                       advice->seen_to_follow ? "Its use follows its slice"
                                              : "By its command, its use follows its slice"));
    note_shortage(notes, &advice->gpu, advice->gpu_bytes, "GPU");
    note_shortage(notes, &advice->memory, advice->memory_bytes, "host");
    if (advice->sized_by_time)
        json_array_append_new(
            notes,
            json_textf("Its memory would fit in %s, but it keeps its GPU busy, and the advice "
                       "gives it as large a part of the card as it uses of its time.",
                       quantity_approximate_bytes(advice->gpu.bytes).text));
    else if (totals.utilization >= BUSY_PERCENT && resources->gpu.count &&
             !gpu_request_is_whole(&resources->gpu))
        json_array_append_new(notes,
                              json_textf("It keeps its GPU busy %" PRId64
                                         "%% of the time. A fraction has room "
                                         "for it, but it runs slower beside busy neighbours.",
                                         totals.utilization));
    if (resources->cpu_millis.limit != UNSET &&
        advice->cpu_millis >= resources->cpu_millis.limit * 95 / 100)
        json_array_append_new(notes,
                              json_text("It runs at its CPU limit, and may be faster with more."));
    return notes;
}

static void add_alternative(json_t *list, const char *kind, const struct gpu_request *request)
{
    json_array_append_new(
        list, json_pack("{ss so so sb}", "kind", kind, "gpu",
                        json_text(request->mig_profile ? request->mig_profile : request->model),
                        "flags", json_text(gpu_request_flags(request).text), "available", true));
}

/* Adds it if it has room, with a model or, without one, as a MIG instance. */
static bool offer(json_t *list, const struct advice *advice, const char *model,
                  const struct site *site)
{
    auto_spec struct spec trial = spec_copy(&advice->spec);
    struct gpu_request *request = &trial.resources.gpu;

    request->portion = request->memory_bytes = (struct bounds){UNSET, UNSET};
    replace_string(&request->model, xstrdup(model));
    replace_string(&request->mig_profile, model ? NULL : xstrdup(""));
    if (request_gpu_bytes(&trial, advice->gpu.bytes, site) < advice->gpu.bytes)
        return false;
    add_alternative(list, model ? "card" : "mig", request);
    return true;
}

static const struct gpu *smallest_card(const struct cluster *cluster, int64_t bytes)
{
    const struct gpu *best = NULL;

    for (const struct node *node = cluster->nodes; node < cluster->nodes + cluster->n_nodes; node++)
        for (const struct gpu *gpu = node->gpus; gpu < node->gpus + node->n_gpus; gpu++)
            if (!gpu->mig && !gpu->excluded && gpu->usable_mib * MIB >= bytes &&
                (!best || gpu->usable_mib < best->usable_mib))
                best = gpu;
    return best;
}

/* For whoever buys or rents the next machine. */
static void offer_from_catalog(json_t *list, int64_t bytes, int64_t card_mib)
{
    const struct catalog_model *best = NULL;

    for (const struct catalog_model *model = catalog_models;
         model < catalog_models + CATALOG_N_MODELS; model++)
        if ((model->total_mib - model->reserved_mib) * MIB >= bytes &&
            (!best || model->total_mib < best->total_mib))
            best = model;
    if (best && llabs(best->total_mib - best->reserved_mib - card_mib) > card_mib / 8)
        json_array_append_new(list, json_pack("{ss ss sn sb}", "kind", "card", "gpu", best->name,
                                              "flags", "available", false));
}

static json_t *alternatives_of(const struct advice *advice, const struct history *history,
                               const struct site *site)
{
    const struct gpu_request *request = &advice->spec.resources.gpu;
    const struct gpu *card = smallest_card(site->cluster, advice->gpu.bytes);
    json_t *list = json_array();

    if (advice->gpu_bytes <= 0 || advice->sized_by_time)
        return list;
    if (!(card && (card->usable_mib != history->card_mib || request->mig_profile) &&
          offer(list, advice, card->model, site)))
        offer_from_catalog(list, advice->gpu.bytes, history->card_mib);
    if (!request->mig_profile && request->count == 1)
        offer(list, advice, NULL, site);
    return list;
}

static json_t *hours(double us)
{
    return json_real(round(us / US_PER_HOUR * 1e9) / 1e9);
}

/* What the same runs would have booked with the advice, on the same card and for as long. */
static json_t *hours_to_json(const struct advice *advice, const struct history *history,
                             struct totals totals)
{
    double share = (double)advice->spec.resources.gpu.count *
                   fmin(1, (double)advice->gpu_bytes / MIB / (double)max_i64(1, history->card_mib));
    /* As in the report, the time that it was busy was not wasted. */
    double busy = (double)advice->spec.resources.gpu.count * (double)totals.utilization / 100;
    double saved_us = advice->gpu_bytes == UNSET
                          ? 0
                          : fmax(0, totals.booked_us - fmax(share, busy) * totals.held_ms * 1000);

    return json_pack("{so so so}", "booked", hours(totals.booked_us), "saved", hours(saved_us),
                     "saved_per_run", hours(saved_us / (double)max_i64(1, totals.n_with_gpu)));
}

static json_t *runs_to_json(const struct history *history)
{
    json_t *list = json_array();

    for (size_t i = history->count; i-- > 0;) {
        const struct run *run = &history->runs[i];

        json_array_append_new(list,
                              json_pack("{sI sb sb so so so so}", "id", (json_int_t)run->id,
                                        "complete", run->gpu.complete && run->memory.complete,
                                        "ran_out", run->gpu.ran_out || run->memory.ran_out,
                                        "gpu_limit_bytes", json_optional(run->gpu.room_bytes),
                                        "gpu_peak_bytes", json_optional(run->gpu.peak_bytes),
                                        "memory_peak_bytes", json_optional(run->memory.peak_bytes),
                                        "cpu_busy_millis", json_optional(run->cpu_millis)));
    }
    return list;
}

json_t *advice_to_json(const struct advice *advice, const struct history *history,
                       const struct spec *asked, const struct site *site)
{
    struct totals totals = add_up(history);
    auto_free char *flags = request_flags(&advice->spec.resources);
    json_t *document = json_object();

    json_put(document, "resources", request_to_json(&advice->spec));
    json_put(document, "flags", json_text(flags));
    add_confidence(document, advice, history);
    json_put(document, "follows_slice", json_boolean(advice->follows_slice));
    json_put(document, "lower_bound", json_boolean(advice->gpu.ran_out || advice->memory.ran_out));
    json_put(document, "notes", advice_notes(advice, history, asked));
    json_put(document, "alternatives", alternatives_of(advice, history, site));
    json_put(document, "gpu_hours", hours_to_json(advice, history, totals));
    json_put(document, "asked", request_to_json(asked));
    json_put(document, "used.cpu.busy_millis", json_optional(advice->cpu_millis));
    json_put(document, "used.memory.peak_bytes", json_optional(advice->memory.peak_bytes));
    json_put(document, "used.disk.peak_bytes", json_optional(totals.disk_bytes));
    json_put(document, "used.gpu",
             !totals.n_with_gpu
                 ? json_null()
                 : json_pack("{so so}", "peak_memory_bytes", json_optional(advice->gpu.peak_bytes),
                             "mean_utilization", json_optional(totals.utilization)));
    json_put(document, "gpu_memory_bytes", json_optional(advice->gpu_bytes));
    json_put(document, "runs", runs_to_json(history));
    return document;
}
