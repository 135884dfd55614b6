/* What must hold of a spec or an entry of the catalog, from whichever form it was read. */
#pragma once

#include "model/catalog/catalog.h"
#include "model/spec.h"

/* It reaches the server as it was. If it passes the check, so does its stored form. */
void round_trip_spec(const struct spec *stated);

/* If it is accepted, so is its stored form, and each option of a config gives a spec. */
void round_trip_entry(enum catalog_kind kind, const json_t *old, const json_t *document);
