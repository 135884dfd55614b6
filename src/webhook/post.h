/* The POST itself, with libcurl. It blocks, and is for the sender's process alone. */
#pragma once

#include "webhook/sender.h"

/* `body` is JSON. If it is NULL, libcurl is loaded and nothing is sent. */
struct post_result post_json(const char *url, const char *body);
