/* The simulated machine: its cards, and the file in which all processes share their state.
 *
 * This stands in for the kernel's half of the driver, which a process cannot wedge by being killed
 * or stopped. So the shared state has no mutex, is valid after every single store, and starts out
 * as zeros. */
#pragma once

#include <limits.h>
#include <stdatomic.h>
#include <sys/types.h>

#include "simgpu/machine/card.h"

/* A process that uses a card has a slot, the same on every card. */
#define MACHINE_SLOTS 1024
#define MACHINE_NO_SLOT (-1)

#define LOAD_BUCKETS 16

/* Recent busy time; see timeline.c. */
struct load {
    _Atomic uint64_t buckets[LOAD_BUCKETS];
};

/* One slot's use of one card; see vram.c. */
struct account {
    _Alignas(64) _Atomic uint32_t ticket;
    _Atomic uint32_t held_mib[2];
    _Atomic uint8_t lane; /* of its compute instance */
    struct load load;
};

/* Of a whole card, or of a GPU instance. */
struct card_state {
    _Alignas(64) _Atomic uint64_t tally;
    _Alignas(64) _Atomic uint64_t booked_until_ns[CARD_PLACES]; /* by lane */
    struct load load;
    struct account accounts[MACHINE_SLOTS];
};

struct machine_state {
    atomic_uint slots_used;                  /* no slot from here on was ever taken */
    _Atomic uint64_t layouts[SIM_MAX_CARDS]; /* see partition.c */

    /* By the place where an instance starts. A card that is not in MIG mode uses its first. */
    struct card_state cards[SIM_MAX_CARDS][CARD_PLACES];
};

struct machine {
    struct card cards[SIM_MAX_CARDS];
    unsigned n_cards;
    const struct card *reachable[SIM_MAX_CARDS]; /* those that are not fenced off, in order */
    unsigned n_reachable;
    char faults_path[PATH_MAX];
    char devices_path[PATH_MAX]; /* empty if nothing is fenced off */
    int fd;
    struct machine_state *state; /* NULL until open */
    int slot;                    /* this process's, once it has joined */
};

/* Opens the machine that the environment names, or says on stderr why it cannot. Does nothing if
 * it is open. It is never closed: see slot.h. */
bool machine_open(struct machine *machine);

/* Whether the devices controller forbids that file of the machine's devices. */
bool machine_forbids(const struct machine *machine, const char *device_file);

static inline struct card_state *machine_card_state(const struct machine *machine,
                                                    const struct card *card)
{
    return &machine->state->cards[card->index][card->part.start];
}
