/* How a card in MIG mode is divided. `card` is always a whole one. */
#pragma once

#include "simgpu/machine/machine.h"

/* A card's instances at one moment, each in the order of their places. */
struct partition {
    unsigned n_gpu, n_compute;
    struct part gpu[CARD_PLACES], compute[CARD_PLACES];
};

/* Leaves out the compute instances that are fenced off. */
struct partition partition_read(const struct machine *machine, const struct card *card);
bool partition_has(const struct machine *machine, const struct card *card, struct part part);

/* Returns 0, -ENOSPC if it does not fit there, or -ENOENT if its GPU instance is gone. */
int partition_add(const struct machine *machine, const struct card *card, struct part part);

/* Returns 0, -ENOENT, or -EBUSY if it has compute instances or processes. */
int partition_remove(const struct machine *machine, const struct card *card, struct part part);

/* How many more of a part's shape would fit, wherever they are put. */
unsigned partition_room(const struct machine *machine, const struct card *card, struct part part);

/* Keeps a compute instance from being removed while this process lives. False if it is gone. */
bool partition_attach(const struct machine *machine, const struct card *card, struct part part);

/* Describes an instance as a card of its own, which vram.h and timeline.h accept. */
struct card partition_card(const struct card *card, struct part part);

/* NVML's id of a part's GPU instance. That of a compute instance is its lane. */
unsigned partition_gpu_id(const struct card *card, struct part part);
