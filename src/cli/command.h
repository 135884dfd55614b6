/* A command, and one use of it. */
#pragma once

#include "cli/cli.h"
#include "cli/client.h"
#include "cli/output.h"
#include "model/spec.h"

enum exit_status {
    EXIT_DONE = 0,
    EXIT_FAILED = 1,
    EXIT_REFUSED = 2,
    EXIT_TIMED_OUT = 124,
    EXIT_OWN_ERROR = 125, /* for commands whose other statuses are the job's */
    EXIT_BY_SIGNAL = 128,
};

enum option_set {
    TAKES_SPEC = 1 << 0, /* the workload's flags, --dry-run, and a command after -- */
    TAKES_OUTPUT = 1 << 1,
    TAKES_QUIET = 1 << 2,
    TAKES_ALL = 1 << 3,
    TAKES_FOLLOW = 1 << 4,
    TAKES_TIMEOUT = 1 << 5,
    TAKES_NO_WAIT = 1 << 6,
    TAKES_DETACHED = 1 << 7,
    EXITS_AS_JOB = 1 << 8,
    TAKES_GPU_TEST = 1 << 9,
    TAKES_RESOURCES = 1 << 10, /* only those of the workload's flags, and --restart */
    TAKES_FILES = 1 << 11,
    TAKES_COMMAND = 1 << 12, /* after the name, into spec.command; also --env */
    TAKES_PROJECT = 1 << 13, /* --project, to tell namesakes apart */
    TAKES_PROJECT_FIELDS = 1 << 14,
    TAKES_CONSENT = 1 << 15,
    TAKES_SHAPE = 1 << 20, /* those of the workload's flags that a config has, and a command */
    TAKES_EDITS = 1 << 21, /* the flags in its own list that only `update` has */
    TAKES_REASON = 1 << 22,
    TAKES_MESSAGE = 1 << 23,
    TAKES_NEW_NAME = 1 << 24,
};

struct invocation {
    const struct command *command;
    struct strv words;
    struct spec spec;
    enum output_format format;
    bool help, dry_run, quiet, all, follow, no_wait, detached, gpu_test, restart;
    bool system, ignored, yes;
    int64_t timeout_ms, attempt, tail; /* or UNSET */
    struct strv files;
    char *admin_group;
    json_t *fields; /* the values of the flags that have a key */
    struct client client;
    cli_serve *serve;
};

/* Returns an exit status, or a negative errno for an error that is still to be printed. */
typedef int command_handler(struct invocation *call, struct error *err);

typedef int value_reader(struct invocation *call, const char *value, struct error *err);

/* A flag of the command itself, as opposed to one of the workload's fields. */
struct option {
    uint64_t taken_by; /* 0 for every command that has the list */
    const char *flag, *letter, *value_name;
    const char *help; /* NULL hides it */
    value_reader *read;
    size_t offset;   /* of a bool, for a flag without a value */
    const char *key; /* in `fields`, which gets the value as json_bytes, or true */
    bool adds;       /* if it is repeated, its values are joined by commas */
};

struct command {
    const char *name; /* one word or two */
    command_handler *handle;
    const char *usage, *summary, *details, *examples;
    unsigned options;
    size_t min_words, max_words;
    const struct option *flags; /* its own, up to one without a name; may be NULL */
};

extern const struct command commands[];
extern const size_t n_commands;

/* cli.c. The one that the first word or two name, or NULL. */
const struct command *cli_find_command(char **words);

/* completion/script.c */
command_handler command_completion;

/* args.c */
int args_parse(struct invocation *call, char **arguments, struct error *err);
void args_print_help(const struct command *command);
value_reader args_read_attempt;

/* submit.c. Adds to the spec what only this process knows, checks it, and makes the document that
 * the API takes. `folder` is what relative paths start from, or NULL for the current folder. */
int submit_prepare(struct invocation *call, struct spec *spec, const char *folder,
                   enum spec_naming naming, json_t **ret_document, struct error *err);

/* snapshot.c. Copies the code of a document with "snapshot", and says where in the document. Taking
 * it back is for a submission that was refused. Both do nothing to other documents. */
int snapshot_take(json_t *document, struct error *err);
void snapshot_take_back(const json_t *document);

/* submit.c. Completes the spec from this process, and sends it. */
int submit_spec(struct invocation *call, json_t **ret_workload, struct error *err);
void submit_print_warnings(const json_t *workload);

/* Whether the server would give the spec its project's default image. */
bool submit_gets_an_image(struct client *client, const struct spec *spec);

/* pipeline.c. Follows args_parse for `run`, and returns its result unless the arguments name a
 * Python file and no command. Then this process becomes the SDK, or the error says why not. */
int pipeline_divert(struct invocation *call, char **arguments, int parse_result, struct error *err);

/* consent.c. Makes an admin's change, after listing the jobs that it puts at risk and asking. */
int consent_call(struct invocation *call, const char *method, const char *path, const json_t *body,
                 json_t **ret_result, struct error *err);

/* advise.c. One line, if most of what a finished workload asked for went unused. */
void advise_after_run(struct client *client, const json_t *workload);

/* project_view.c */
void project_print(const json_t *project);
void project_print_list(const json_t *projects);

/* cluster.c */
void node_print(const json_t *node);

extern const struct option simulate_flags[], server_run_flags[], token_flags[], login_flags[],
    estimate_flags[];

/* The views and the report. */
extern const struct option list_flags[], top_flags[], cluster_flags[], node_flags[], report_flags[];
command_handler command_top, command_get_node, command_report;

/* audit.c */
extern const struct option audit_flags[];
command_handler command_audit;

/* catalog.c and catalog_flags.c, for both targets and configs */
extern const struct option target_flags[], target_list_flags[], config_flags[], config_list_flags[];
command_handler command_catalog_create, command_catalog_update, command_catalog_delete,
    command_catalog_describe, command_catalog_list;

/* config_request.c. An answer is whatever the command's second word says. */
extern const struct option config_requests_flags[];
command_handler command_config_request, command_config_requests, command_config_answer;

/* ui.c */
extern const struct option ui_flags[];
command_handler command_ui;

/* metrics.c */
extern const struct option metrics_flags[];

/* describe.c */
void describe_print(const json_t *workload);

/* The status that `run` and `wait` end with for a finished workload. */
int workload_exit_status(const json_t *workload);

command_handler command_webhook_status, command_webhook_test;
command_handler command_login, command_logout, command_token_create, command_token_list,
    command_token_delete, command_update, command_node_list, command_node_exclude,
    command_node_include, command_server_settings, command_server_set, command_submit, command_run,
    command_list, command_describe, command_logs, command_wait, command_cancel, command_delete,
    command_cluster_info, command_doctor, command_server_run, command_server_status,
    command_server_stop, command_apply, command_get_workload, command_export, command_exec,
    command_attach, command_suspend, command_resume, command_project_create, command_project_update,
    command_project_list, command_project_delete, command_project_use, command_describe_project,
    command_node_label, command_node_taint, command_simulate, command_estimate, command_advise,
    command_metrics;
command_handler command_server_start, command_server_backup;
