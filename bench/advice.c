/* Judges the advice on a synthetic mix of names, beside a whole card and peak + 15%.
 *
 * Each policy sizes a name from its second run on, and is judged from the fourth. A run that does
 * not fit is tried again with twice as much, and its slack is that of the request that it fitted.
 */
#include "sizing/advice/advice.h"

#include "model/simulation.h"

#include <math.h>
#include <stdio.h>

#define N_NAMES 300
#define N_RUNS 30
#define N_SEEDS 10
#define FIRST_JUDGED 3

enum policy {
    WHOLE_CARD,
    PEAK_PLUS_15,
    OURS,
    N_POLICIES
};

static const char *const policy_names[] = {"a whole A100", "peak + 15%", "gpuslice"};
static const double sigmas[] = {0, 0.03, 0.1};

struct score {
    double slack;
    int64_t n_runs, n_retried;
};

/* splitmix64, so that a seed means the same everywhere. */
static double uniform(uint64_t *seed)
{
    uint64_t bits = *seed += 0x9e3779b97f4a7c15;

    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return ((double)((bits ^ bits >> 31) >> 11) + 0.5) / 0x1p53;
}

static double normal(uint64_t *seed)
{
    double radius = sqrt(-2 * log(uniform(seed)));

    return radius * cos(2 * M_PI * uniform(seed));
}

static void draw_peaks(uint64_t *seed, int name, int64_t peaks[N_RUNS])
{
    double base = (double)GIB * pow(24, uniform(seed)), growth = name % 10 == 0 ? 1.01 : 1;

    for (int run = 0; run < N_RUNS; run++)
        peaks[run] = (int64_t)(base * pow(growth, run) * exp(sigmas[name % 3] * normal(seed)));
}

static bool admits_all(void *context, const struct spec *spec)
{
    (void)context, (void)spec;
    return true;
}

/* As --auto-size does for a job that asks for a whole card. */
static int64_t advised_bytes(const struct history *history, const struct site *site,
                             bool *ret_follows)
{
    auto_spec struct spec asked = spec_empty();
    struct error err;

    asked.resources.gpu.count = 1;
    if (spec_check_resources(&asked, &err) < 0)
        abort();

    auto_advice struct advice advice = advice_make(history, &asked, site);

    *ret_follows = advice.seen_to_follow;
    return gpu_request_mib(&advice.spec.resources.gpu, history->card_mib).request * MIB;
}

static void remember(struct history *history, int64_t peak, int64_t request, bool follows)
{
    memmove(&history->runs[1], history->runs, history->count++ * sizeof(*history->runs));
    history->runs[0] = (struct run){
        .gpu = {min_i64(peak, request), request, .complete = peak <= request, peak > request},
        .memory = {UNSET, UNSET},
        .n_gpus_used = 1,
        .cpu_millis = UNSET,
        .seen_to_follow = follows};
}

static void play(enum policy policy, const int64_t peaks[N_RUNS], const struct site *site,
                 struct score *score)
{
    struct history history = {.card_mib = site->cluster->nodes->gpus->usable_mib};
    int64_t card = history.card_mib * MIB, highest = 0;

    for (int run = 0; run < N_RUNS; run++) {
        bool follows = false;
        int64_t request = policy == WHOLE_CARD || !run ? card
                          : policy == PEAK_PLUS_15     ? min_i64(card, highest * 115 / 100)
                                                       : advised_bytes(&history, site, &follows);
        bool retried = peaks[run] > request;

        while (request < min_i64(peaks[run], card))
            request = min_i64(2 * request, card);
        remember(&history, peaks[run], request, follows);
        highest = max_i64(highest, peaks[run]);
        if (run < FIRST_JUDGED)
            continue;
        score->slack += fmax(0, 1 - (double)peaks[run] / (double)request);
        score->n_runs++;
        score->n_retried += retried;
    }
}

static double percent(double part, const struct score *score)
{
    return 100 * part / (double)score->n_runs;
}

static struct score print_row(enum policy policy, const struct score by_sigma[3])
{
    struct score all = {0};

    for (size_t i = 0; i < ARRAY_LEN(sigmas); i++) {
        all.slack += by_sigma[i].slack;
        all.n_runs += by_sigma[i].n_runs;
        all.n_retried += by_sigma[i].n_retried;
    }
    printf("%-14s", policy_names[policy]);
    for (size_t i = 0; i <= ARRAY_LEN(sigmas); i++) {
        const struct score *score = i ? &by_sigma[i - 1] : &all;

        printf("  %5.1f%% %5.2f%%", percent(score->slack, score),
               percent((double)score->n_retried, score));
    }
    putchar('\n');
    return all;
}

int main(void)
{
    struct score scores[N_POLICIES][ARRAY_LEN(sigmas)] = {0}, totals[N_POLICIES];
    struct simulation machine;
    struct error err;

    if (simulation_parse("A100:1", &machine, &err) < 0)
        abort();

    struct cluster cluster = {&(struct node){.gpus = machine.cards, .n_gpus = 1}, 1};
    struct site site = {&cluster, admits_all};

    for (uint64_t first = 1; first <= N_SEEDS; first++) {
        uint64_t seed = first;

        for (int name = 0; name < N_NAMES; name++) {
            int64_t peaks[N_RUNS];

            draw_peaks(&seed, name, peaks);
            for (int policy = 0; policy < N_POLICIES; policy++)
                play(policy, peaks, &site, &scores[policy][name % 3]);
        }
    }
    printf("Synthetic: %d names of %d runs, seeds 1 to %d. Slack, and runs that needed a retry.\n"
           "%-14s%16s%16s%16s%16s\n",
           N_NAMES, N_RUNS, N_SEEDS, "", "all", "sigma 0", "sigma 0.03", "sigma 0.1");
    for (int policy = 0; policy < N_POLICIES; policy++)
        totals[policy] = print_row(policy, scores[policy]);

    bool met = totals[OURS].n_retried * 100 < totals[OURS].n_runs &&
               totals[OURS].slack <= totals[PEAK_PLUS_15].slack;

    printf("Target (under 1%% retries, no more slack than peak + 15%%): %s\n",
           met ? "met" : "missed");
    return !met;
}
