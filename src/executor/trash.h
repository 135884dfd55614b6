/* Removing what may take long, without holding up the loop. */
#pragma once

#include "base/home.h"

void trash_put(const struct home *home, int dir_fd, const char *name);
void trash_empty(const struct home *home);
