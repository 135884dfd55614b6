/* Whether selectors and taints leave a request any place. Admission does not ask: a job may wait
 * for a node to be labelled. */
#include "model/label.h"
#include "sched/fit.h"
#include "sched/sched.h"

#include <inttypes.h>

static int explain_node(const struct node *node, const struct resources *resources,
                        struct error *err)
{
    const struct strv *selectors = &resources->node_selectors;

    for (size_t i = 0; i < selectors->count; i++)
        if (selector_match(selectors->items[i], node->labels, err) <= 0)
            return error_refuse(err, ERANGE, "%s does not meet the selector %s.", node->name,
                                selectors->items[i]);
    return error_refuse(err, ERANGE, "%s has the taint %s, which is not tolerated.", node->name,
                        fit_untolerated(node, resources, TAINT_NO_SCHEDULE));
}

int sched_check_allowed(const struct cluster *cluster, const struct resources *resources,
                        struct error *err)
{
    const struct node *barred = NULL;
    int64_t n_allowed = 0, n_wanted = resources_nodes(resources);

    for (size_t i = 0; i < cluster->n_nodes && n_allowed < n_wanted; i++) {
        const struct node *node = &cluster->nodes[i];

        if (!fit_node_ever(node, resources))
            continue;
        if (fit_node_allows(node, resources))
            n_allowed++;
        else if (!barred)
            barred = node;
    }
    if (n_allowed == n_wanted || !barred)
        return 0;
    explain_node(barred, resources, err);
    if (n_allowed)
        return error_prefix(err, "only %" PRId64 " of %" PRId64 " nodes would take it: ", n_allowed,
                            n_wanted);
    return cluster->n_nodes > 1 ? error_prefix(err, "no node with room would take it: ")
                                : error_result(err);
}
