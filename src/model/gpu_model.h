/* Names of GPU models: as users write them, and as NVML reports them.
 *
 * Names are compared word by word without regard to case, so A10 is not A100. A word such as "80G"
 * or "80GB" is compared with the card's memory instead. */
#pragma once

#include "abi/catalog.h"
#include "base/text.h"

#define GPU_MODEL_MAX_LENGTH 63

/* "a100-80gb" gives "A100 80G". A name outside the catalog stays as it is. */
struct word gpu_model_canonical(const char *typed);

bool gpu_model_matches(const char *model, const char *nvml_name, int64_t total_mib);

/* The first catalog entry that the name matches, or NULL. */
const struct catalog_model *gpu_model_find(const char *model);

/* What to call a card: its name in the catalog, or else NVML's without the brand. */
struct word gpu_model_of_card(const char *nvml_name, int64_t total_mib);

/* NVML's name as feature discovery puts it in a label: "NVIDIA-A100-SXM4-40GB". */
struct word gpu_model_label(const char *nvml_name);

/* "T4, V100 16G, ..." */
char *gpu_model_list(void);
