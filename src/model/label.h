/* Nodes' labels and taints, and the selectors and tolerations that meet them, by Kubernetes' rules.
 * Labels are a JSON object of strings; the rest are kept as they are written. */
#pragma once

#include "base/json.h"
#include "base/text.h"

#define MAX_SELECTORS 64 /* and as many tolerations, labels and taints */

int label_check_key(const char *key, struct error *err);
int label_check_value(const char *value, struct error *err);

/* The name of an object in a cluster. */
int label_check_object_name(const char *name, struct error *err);

/* Requirements joined by commas: "a=b", "a!=b", "a in (b,c)", "a notin (b,c)", "a", "!a", "a>1",
 * "a<9". Returns whether the labels meet all of them, or a negative errno. `labels` may be NULL. */
int selector_match(const char *selector, const json_t *labels, struct error *err);

/* Adds a valid selector's requirements in the form of a node affinity's matchExpressions. */
void selector_add_expressions(const char *selector, json_t *expressions);

/* Clusters keep other pods off their GPUs with this key, so a job with a GPU tolerates it there. */
#define GPU_TAINT "nvidia.com/gpu"

enum taint_effect {
    TAINT_ANY_EFFECT, /* only in a toleration */
    TAINT_PREFER_NO_SCHEDULE,
    TAINT_NO_SCHEDULE,
    TAINT_NO_EXECUTE
};

const char *taint_effect_name(enum taint_effect effect);

/* Also a toleration, in which an empty key stands for every key. */
struct taint {
    char key[320], value[64];
    bool any_value;
    enum taint_effect effect;
};

/* "key=value:Effect" or "key:Effect". */
int taint_parse(const char *text, struct taint *ret_taint, struct error *err);

/* The same with the effect optional, "*", or Run:ai's "key=k,operator=Equal,value=v,effect=E". */
int toleration_parse(const char *text, struct taint *ret_toleration, struct error *err);

/* The first of the taints that is at least as strong as `least` and is not tolerated, or NULL. */
const char *taint_untolerated(const struct strv *taints, const struct strv *tolerations,
                              enum taint_effect least);
