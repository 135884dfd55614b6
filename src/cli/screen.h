/* A page that keeps itself up to date on the terminal's alternate screen. */
#pragma once

#include "cli/output.h"

struct live_view {
    /* After a failure, `draw` goes on with what it had. */
    int (*fetch)(void *context, struct error *err);
    void (*draw)(void *context, struct page *page);
    void *context;
    int64_t interval_ms;
};

/* Whether stdout is a terminal that can move its cursor. */
bool screen_is_available(void);

/* An empty page as wide as stdout's terminal, or without one of any width. */
struct page screen_page(void);

/* Draws what has been fetched already, and goes on until q or Ctrl-C. */
int screen_run(const struct live_view *view, struct error *err);
