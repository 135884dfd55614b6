/* A Hugging Face config.json. */
#pragma once

#include "base/strv.h"
#include "sizing/estimate/plan.h"

/* Reads the shape, and counts its parameters. What the count leaves in doubt is added to `notes`,
 * as sentences. */
int config_read(const char *file, const struct buf *bytes, struct shape *ret_shape,
                struct checkpoint *ret_checkpoint, struct strv *notes, struct error *err);
