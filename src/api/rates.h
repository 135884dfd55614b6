/* The limit on how much of the server one caller can take. docs/api.md states it. */
#pragma once

#include "control/control.h"

struct rates;

/* The settings are read again at each use. */
struct rates *rates_new(const struct settings *settings);
void rates_free(struct rates *rates);

/* Refuses a caller who is beyond the limit. Otherwise rates_end follows, once the work is done. */
int rates_begin(struct rates *rates, const struct caller *caller, struct error *err);
void rates_end(struct rates *rates, const struct caller *caller);
