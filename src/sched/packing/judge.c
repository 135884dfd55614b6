#include "sched/packing/judge.h"

#include "model/label.h"
#include "sched/fit.h"

/* In thousandths of a GPU: for a card's worth that is left on the cards taken, and on the node. */
#define LOOSE_CARD_COST 1.0F
#define LOOSE_NODE_COST 0.01F

/* Above any other score, yet low enough for a float to tell such nodes apart. */
#define UNWELCOME_COST 1e5F

static float score_move(const struct judge *judge, const struct move *move)
{
    if (judge->packing == PACKING_BEST_FIT)
        return best_fit_score(move);
    if (judge->fgd)
        return fgd_score(judge->fgd, move);

    float loose = LOOSE_CARD_COST * (float)move->left_mib / (float)judge->rooms.largest_mib +
                  LOOSE_NODE_COST * (float)move->room->level_sum / PORTION_WHOLE;

    return loose + (judge->outlook ? outlook_cost(judge->outlook, move) : 0);
}

static bool card_fits(const struct shape *shape, const struct card *card)
{
    int64_t need_mib = shape->need_mib[card->kind];

    return need_mib != UNSET &&
           (gpu_request_is_whole(&shape->resources.gpu) ? card->level == PORTION_WHOLE
                                                        : card->free_mib >= need_mib);
}

/* Fills in what follows from the places. */
static void complete(const struct rooms *rooms, struct move *move)
{
    bool whole = gpu_request_is_whole(&move->shape->resources.gpu);

    move->left_mib = 0;
    for (int i = 0; i < move->n_cards; i++) {
        const struct card *card = &move->room->cards[move->places[i]];
        const struct kind *kind = &rooms->kinds[card->kind];
        int64_t left_mib = max_i64(0, card->free_mib - move->shape->need_mib[card->kind]);

        move->levels[i] = whole ? 0 : kind_level(kind, left_mib);
        move->left_mib += whole ? kind->usable_mib : left_mib;
    }
}

static bool repeats_a_card(const struct room *room, int place)
{
    for (int i = 0; i < place; i++)
        if (memcmp(&room->cards[i], &room->cards[place], sizeof(struct card)) == 0)
            return true;
    return false;
}

static float try_each_card(const struct judge *judge, struct move *move)
{
    float best = NO_FIT;
    int64_t best_left_mib = 0;
    size_t best_place = 0;

    for (int i = 0; i < move->room->n_cards; i++) {
        if (!card_fits(move->shape, &move->room->cards[i]) || repeats_a_card(move->room, i))
            continue;
        move->places[0] = (size_t)i;
        complete(&judge->rooms, move);

        float score = score_move(judge, move);

        if (score < best || (score == best && move->left_mib < best_left_mib)) {
            best = score;
            best_left_mib = move->left_mib;
            best_place = (size_t)i;
        }
    }
    move->places[0] = best_place;
    return best;
}

static float try_tightest_cards(const struct judge *judge, struct move *move)
{
    const struct gpu_request *request = &move->shape->resources.gpu;
    int64_t loss = fit_tightest(&judge->rooms.nodes[move->node], request, move->places);

    if (loss == UNSET)
        return NO_FIT;
    complete(&judge->rooms, move);
    /* What an instance rules out on its card comes before all else. */
    return request->mig_profile ? PORTION_WHOLE * log2f(1 + (float)loss) : score_move(judge, move);
}

static bool may_fit(const struct room *room, const struct resources *resources)
{
    const struct gpu_request *request = &resources->gpu;

    if (request->count > (gpu_request_is_whole(request) ? room->n_idle : room->n_cards))
        return false;
    return resources->cpu_millis.request <= room->cpu_millis &&
           resources->memory_bytes.request <= room->memory_bytes &&
           resources->disk_bytes <= room->disk_bytes;
}

float judge_node(const struct judge *judge, const struct shape *shape, size_t node,
                 struct move *move)
{
    const struct resources *resources = &shape->resources;
    const struct room *room = &judge->rooms.items[node];

    if (!may_fit(room, resources) ||
        (resources->extended.count &&
         fit_lacking_stock(&judge->rooms.nodes[node], resources, false)))
        return NO_FIT;
    move->shape = shape;
    move->room = room;
    move->node = node;
    move->n_cards = (int)max_i64(0, resources->gpu.count);

    float score = move->n_cards == 1 && !resources->gpu.mig_profile
                      ? try_each_card(judge, move)
                      : try_tightest_cards(judge, move);

    if (score == NO_FIT || !(room->tainted || resources->node_selectors.count))
        return score;

    const struct node *machine = &judge->rooms.nodes[node];

    if (!fit_node_allows(machine, resources))
        return NO_FIT;
    if (fit_untolerated(machine, resources, TAINT_PREFER_NO_SCHEDULE))
        score += UNWELCOME_COST;
    return score;
}
