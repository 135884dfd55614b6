/* The OpenAPI document is made of the YAML files here, the table of routes, and the tables of
 * fields and settings. docs/development.md describes the short forms that the files use. */
#pragma once

#include "base/json.h"

/* schema.c. Takes a schema in any form, and returns it as plain JSON Schema. */
json_t *schema_expand(const json_t *source);
json_t *schema_reference(const char *section, const char *name);

/* fields.c. The properties that the tables give a schema, by its name, in short form. NULL if they
 * give it none. */
json_t *fields_of_schema(const char *name);
