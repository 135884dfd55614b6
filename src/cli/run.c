/* `run`: a job that behaves like a child of the shell, though it is the supervisor's. */
#include "cli/console.h"
#include "cli/foreground.h"
#include "cli/phrase.h"

#include <signal.h>
#include <unistd.h>

static int print_result(const struct foreground *run, struct error *err)
{
    auto_json json_t *workload = NULL;

    if (run->call->format == OUTPUT_TEXT || run->left_by)
        return 0;
    if (client_call(&run->call->client, "GET", client_path(run->follower.id, NULL).text, NULL,
                    &workload, err) < 0)
        return error_result(err);
    output_data(run->call->format, workload);
    return 0;
}

/* A shell ends a loop or script only if its child died of the Ctrl-C, not if it exited with 130. In
 * raw mode the terminal told nobody, so we tell everybody whom it would have. */
static void pass_interrupt_on(const struct foreground *run)
{
    if (getsid(0) != getpid() && (run->terminal_sent_interrupt || run->keyboard.typed_interrupt))
        console_die_by(run->terminal_sent_interrupt ? getpid() : 0, SIGINT);
}

static int conclude(const struct foreground *run, struct error *err)
{
    int result = foreground_conclude(run, err);

    /* A person has seen the mark, but a program would take what it got for the whole. */
    if (result == EXIT_DONE && run->lost_output && !run->call->spec.terminal.output)
        return error_fail(err, EIO,
                          "%s succeeded, but part of its output was lost on the way here.",
                          json_text_at(run->workload, "name"));
    if (result == EXIT_BY_SIGNAL + SIGINT &&
        (run->cancelled_by == SIGINT || json_int_at(run->workload, "signal") == SIGINT))
        pass_interrupt_on(run);
    if (result == EXIT_DONE && !run->call->quiet && phrase_state(run->workload) == STATE_SUCCEEDED)
        advise_after_run(&run->call->client, run->workload);
    return result;
}

int command_run(struct invocation *call, struct error *err)
{
    if (call->spec.array)
        return error_invalid(err,
                             "--array makes many jobs, and `run` stays with one. Use `gpuslice "
                             "submit`, and then `gpuslice wait`.");
    if (call->dry_run)
        return command_submit(call, err);

    /* Caught from before the submission, so that an early Ctrl-C leaves no job behind. */
    auto_close int signals = console_watch_signals(err), impatience = console_watch_impatience();
    struct foreground run = {call, .signals = signals, .owns_job = true,
                             .keyboard = {KEYS_SUSPEND, EXCHANGE_NONE}};

    if (signals < 0)
        return signals;
    call->client.impatience_fd = impatience;
    keyboard_describe(&call->spec);
    call->spec.keep_up = true;
    if (submit_spec(call, &run.workload, err) < 0)
        return error_result(err);
    /* On a cluster only a workspace gets a terminal, so ours goes on editing the lines. */
    if (json_at(run.workload, "kubernetes"))
        call->spec.terminal.input &= json_flag_at(run.workload, "interactive");
    run.follower = follower_of(&call->client, run.workload, 1, UNSET);
    run.follower.to_the_end = run.follower.keep_up = true;

    int result = foreground_stay(&run, err);

    if (result == 0)
        result = print_result(&run, err);
    if (result == 0)
        result = conclude(&run, err);
    json_decref(run.workload);
    return result;
}
