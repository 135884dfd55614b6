/* Quantities as people type them, read exactly: no floating point is involved.
 *
 * An error's message says what is wrong and what would work, but leaves it to the caller to name
 * the input. */
#pragma once

#include "base/error.h"
#include "base/text.h"

#define MIB (1024LL * 1024)
#define GIB (1024 * MIB)
#define PORTION_WHOLE 1000
#define HOUR_MS 3600000LL
#define DAY_MS (24 * HOUR_MS)

#define QUANTITY_MAX_BYTES (1LL << 60)
#define QUANTITY_MAX_CPU_MILLIS 1000000000LL
#define QUANTITY_MAX_DURATION_MS (3650 * DAY_MS)

/* "2", "0.5", "500m". Rounds up, as Kubernetes does. */
int quantity_parse_cpu(const char *text, int64_t *ret_millis, struct error *err);

/* "4Gi", "1.5G", "4 GiB", "4gb", "1e9", "1073741824". Rounds up. "512m" and "4" are refused, since
 * Kubernetes reads them as less than a byte and as four bytes, which nobody means. */
int quantity_parse_bytes(const char *text, int64_t *ret_bytes, struct error *err);

/* "0.25", "25%", "250m", and also more than one. Rounds down, so that three of 0.3333 fit in one.
 */
int quantity_parse_thousandths(const char *text, int64_t *ret_thousandths, struct error *err);

/* "30s", "1h30m", "500ms", "2d", or a plain number of seconds. */
int quantity_parse_duration(const char *text, int64_t *ret_ms, struct error *err);

/* These give text that reads back as the same value. */
struct word quantity_format_cpu(int64_t millis);
struct word quantity_format_bytes(int64_t bytes);
struct word quantity_format_thousandths(int64_t thousandths);
struct word quantity_format_duration(int64_t ms);

/* These are for the eye: "9.8Gi", "3h12m". They round down. */
struct word quantity_approximate_bytes(int64_t bytes);
struct word quantity_approximate_duration(int64_t ms);
