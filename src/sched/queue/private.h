/* What the files of the queue share. */
#pragma once

#include "sched/fit.h"
#include "sched/scheduler.h"

/* Each looks at every node. A workload further back has its room found when it has moved up. */
#define HOLD_SEARCHES 8

TAILQ_HEAD(tickets, ticket);

/* A share of the cluster, averaged over the past with a half-life. */
struct history {
    double average, present;
    int64_t stamp_ms;
};

/* A project, as the queue counts it. */
struct team {
    char *name;
    size_t index;
    struct amounts quota, limit; /* a limit is UNSET where there is none */
    bool unbounded[N_RESOURCES]; /* no amount of this is above its quota */
    int64_t weight;

    struct amounts use;     /* of what runs or has a claim, and is not leaving */
    struct amounts covered; /* the part of that which counts against the quota */
    struct amounts leaving, waiting, share;
    bool cover_due; /* quota may have come free for what runs above it */
    struct history history;
    struct tickets safe, exposed; /* what runs and is not leaving */
    LIST_HEAD(, user) users;

    /* For one round of decisions. */
    struct amounts held_quota, held_limit;
    struct amounts held_from_services;   /* more of the limit, which other jobs may use meanwhile */
    struct amounts taken, taken_covered; /* by a search, of `use` and of `covered` */
    int64_t oldest_id;
    double load;
};

/* One user's part in one project. */
struct user {
    LIST_ENTRY(user) link;
    struct team *team;
    char *name;
    struct history history;
    struct amounts use;
    LIST_HEAD(, line) lines;
    struct ticket *oldest; /* of those that wait and are not overdue; only in order_prepare */
};

/* Whose turn it is, first by this. */
enum standing {
    WITHIN_QUOTA,
    WITHIN_SHARE,
    BEYOND_SHARE
};

enum obstacle {
    OBSTACLE_NONE,
    OBSTACLE_LIMIT,
    OBSTACLE_QUOTA,
    OBSTACLE_ROOM,
    OBSTACLE_PORT,
};

struct mention {
    int64_t id; /* 0 for nobody */
    char name[80];
};

/* Waiting workloads that differ only in age. If the first cannot start, none can, so a round costs
 * the same however long the lines are. */
struct line {
    LIST_ENTRY(line) link, user_link;
    struct user *user;
    char *key;
    struct tickets tickets; /* by id */
    size_t length;
    int64_t highest_id;    /* that it has ever had */
    struct ticket *latest; /* to join, if it is still there */
    bool numbered;
    struct amounts charge; /* of each */
    int64_t no_room_epoch;

    /* As of the latest round. */
    enum standing standing, rank;
    bool overdue;
    enum obstacle obstacle;
    struct mention first_ahead, held_for;
    size_t n_lines_ahead;
};

/* One member of a running workload. */
struct seat {
    struct ticket *ticket;
    const struct member *member;
};

/* The running workloads that are not leaving, by node. */
struct roster {
    struct seat *seats;
    size_t *first; /* for each node, and one more */
};

/* Those that are leaving, and are still in a claimant's way. */
struct awaited {
    const struct ticket *first;
    size_t count;
    int64_t grace_ms; /* the longest */
};

struct scheduler {
    struct cluster *cluster;
    struct packer *packer;
    struct amounts capacity;
    int64_t patience_ms;

    struct project *projects; /* copies, by name */
    size_t n_projects;
    struct team **teams;
    size_t n_teams;
    json_t *team_indexes; /* by name */

    LIST_HEAD(, line) lines;
    struct tickets claims, leaving;
    struct attempt kept; /* for running tasks that gave it back while they waited */
    struct mention kept_for;
    size_t n_lines, n_exposed, n_fractional;
    int64_t serial; /* counts starts */
    int64_t epoch;  /* rises whenever room may have grown */
    struct roster roster;
};

static inline const struct resources *ticket_resources(const struct ticket *ticket)
{
    return &ticket->workload->spec.resources;
}

static inline int64_t ticket_priority(const struct ticket *ticket)
{
    return ticket->workload->spec.priority == UNSET ? SPEC_DEFAULT_PRIORITY
                                                    : ticket->workload->spec.priority;
}

/* A job that may be preempted anyway would only keep the quota from one that needs it. */
static inline bool takes_up_quota(const struct spec *spec)
{
    return spec_needs_quota(spec) || !spec->preemptible;
}

/* Here, anything that is not bound to end. */
static inline bool is_service(const struct ticket *ticket)
{
    const struct spec *spec = &ticket->workload->spec;

    return spec->type != TYPE_TRAINING && spec->timeout_ms == UNSET;
}

static inline struct ticket *line_head(const struct line *line)
{
    return TAILQ_FIRST(&line->tickets);
}

/* round.c */
struct mention mention_of(const struct ticket *ticket);

/* teams.c: projects and their users. */
NEVER_NULL struct team *team_named(struct scheduler *scheduler, const char *name);
NEVER_NULL struct user *user_of(struct scheduler *scheduler, const struct workload *workload);
void teams_set_quotas(struct scheduler *scheduler, const struct project *projects, size_t count);
void teams_free(struct scheduler *scheduler);

/* These give the first resource of which `charge` on top of `base` is too much, or N_RESOURCES. */
enum resource team_beyond_quota(const struct team *team, struct amounts base,
                                struct amounts charge);
enum resource team_beyond_limit(const struct team *team, struct amounts base,
                                struct amounts charge);

/* Whether `use` is above the quota, or with `or_share` above both that and the fair share, in
 * something that `charge` has a part in. */
bool team_is_over(const struct team *team, struct amounts use, struct amounts charge,
                  bool or_share);

/* Whether any of what `charge` has a part in was promised to the team. */
bool team_was_promised(const struct team *team, struct amounts charge);

/* charges.c: what a workload counts for. */
struct amounts charge_of_request(const struct cluster *cluster, const struct resources *resources);
struct amounts charge_of_attempt(const struct workload *workload, const struct attempt *attempt);
double dominant_share(struct amounts part, struct amounts whole);
void history_advance(struct history *history, int64_t now_ms);
void history_add_past(struct history *history, double share, const struct attempt *attempt,
                      int64_t now_ms);

/* tickets.c: moving a ticket between the scheduler's sets. */
void ticket_leave(struct scheduler *scheduler, struct ticket *ticket, int64_t now_ms);
void ticket_enter(struct scheduler *scheduler, struct ticket *ticket, enum ticket_place place,
                  int64_t now_ms);
void ticket_drop_room(struct ticket *ticket);
void lines_drop_empty(struct scheduler *scheduler);

/* report.c. Returns the reason. */
const char *explain_turn(const struct mention *holder, struct buf *message);

/* shares.c */
void shares_compute(struct scheduler *scheduler);

/* order.c: whose turn it is. */
void order_prepare(struct scheduler *scheduler, int64_t now_ms);
void order_sort(struct scheduler *scheduler, struct line **lines, size_t count, int64_t now_ms);
void order_note_start(struct scheduler *scheduler, const struct ticket *started);
enum standing standing_of(const struct team *team, const struct spec *spec, struct amounts charge);

/* room.c. What its project, with all that is held of it, has against a waiting ticket. */
enum obstacle room_in_project(const struct ticket *ticket, struct amounts charge);

/* What it cannot have of its project's limit, since that is held for others. */
struct amounts room_held_under_limit(const struct ticket *ticket);

/* Finds free room for all members, without booking it. `ret_port` may be NULL. */
enum obstacle room_find(const struct scheduler *scheduler, const struct workload *workload,
                        struct attempt *ret_room, int *ret_port);
NEVER_NULL const struct roster *roster_get(struct scheduler *scheduler);
void roster_forget(struct scheduler *scheduler);

/* search.c: the fewest and cheapest workloads without which another would fit. */
struct price {
    size_t count;
    double rank, loss; /* sums, compared in this order */
};

struct search {
    struct scheduler *scheduler;
    const struct ticket *seeker;
    int64_t now_ms;
    bool (*is_candidate)(const struct search *search, const struct ticket *ticket);
    struct price (*price_of)(const struct search *search, const struct ticket *ticket);

    /* Whether it may go after those that its team's `taken` counts. NULL for always. */
    bool (*is_fair)(const struct search *search, const struct ticket *ticket);
    enum standing standing;

    /* What else must hold, once those that the teams count as taken are gone. May be NULL. */
    bool (*is_enough)(const struct search *search);

    struct ticket **chosen; /* the caller frees this */
    size_t n_chosen;
};

/* Between these two, what is leaving or has been chosen is off the books. */
void search_begin(struct search *search);
void search_end(struct search *search);
void search_choose(struct search *search, struct ticket *ticket);
void search_choose_all_on(struct search *search, const struct node *node);
bool search_room(struct search *search, struct attempt *ret_room);
bool price_is_lower(struct price a, struct price b);

/* victims.c. victims_find is only for a claimant for which victims may exist. On success the caller
 * frees the list, which may be empty if enough is leaving already. */
bool victims_may_exist(struct scheduler *scheduler, const struct ticket *claimant);
struct awaited victims_awaited(const struct scheduler *scheduler, const struct ticket *claimant);
bool victims_find(struct scheduler *scheduler, const struct ticket *claimant, int64_t now_ms,
                  struct attempt *ret_room, struct ticket ***ret_victims, size_t *ret_count);

/* holds.c: what is kept from later workloads for one that only they stand in the way of. */
void hold_in_project(const struct ticket *ticket, enum obstacle obstacle);

/* Gives the bookings to make, which are a part of the ticket's room. If its turn is then
 * behind_service, they are to keep out only other services. */
bool hold_room(struct scheduler *scheduler, struct ticket *ticket, int *n_searches_left,
               int64_t now_ms, struct attempt *ret_bookings);
