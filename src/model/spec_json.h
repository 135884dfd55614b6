/* A spec's JSON key by key, for readers that keep track of where each came from. */
#pragma once

#include "model/field.h"

/* What a key stands for. It can be both a group and a field: "memory" is also "memory.request". */
struct spec_key {
    const struct field *field; /* or NULL */
    bool is_group;
    bool typed; /* the value is written as in the flag */
};

/* What a quantity's path ends in, such as "_bytes". For other fields "". */
const char *spec_unit_suffix(const struct field *field);

/* `parent` is "" or, with its dot, "resources.cpu.". Says whether there is such a key. */
bool spec_key_find(const char *parent, const char *name, struct spec_key *ret_key);

/* For any value but null, and a group's object. The message leaves naming the key to the caller. */
int spec_key_read(struct spec_key key, struct spec *spec, const json_t *value, struct error *err);

/* Also "yes", "off" and the like. */
int spec_read_switch(bool *slot, const json_t *value, struct error *err);

/* Adds the names of the keys in `parent`. */
void spec_key_list(const char *parent, struct strv *names);

/* `where` is the group as its author wrote it, or "". */
int spec_key_refuse(const char *name, const char *where, const struct strv *known,
                    struct error *err);
