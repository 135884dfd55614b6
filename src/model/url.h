/* The address of a web service. It may hold a secret, so no error quotes it. */
#pragma once

#include "base/error.h"
#include "base/text.h"

#define URL_MAX_BYTES 2048

/* Takes http and https only. */
int url_check(const char *url, struct error *err);

/* "https://hooks.example.com": without the user, password, path and query. */
struct word url_origin(const char *url);
