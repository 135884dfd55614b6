/* `exec`: a command inside a running job. The supervisor has the other end of the connection. */
#include "base/clock.h"
#include "cli/command.h"
#include "cli/console.h"
#include "cli/follow.h"
#include "cli/keyboard.h"
#include "cli/phrase.h"

#include <signal.h>
#include <sys/signalfd.h>
#include <unistd.h>

/* For a job that is starting, or that a restarted server has yet to find again. */
#define START_PATIENCE_MS 10000
#define TRY_AGAIN_MS 50

struct session {
    struct keyboard keyboard;
    int signals;
    int left_by; /* the signal that made us hang up, or 0 */
    int write_error;
    json_t *end;
};

static int describe_command(struct spec *spec, json_t **ret_command, struct error *err)
{
    static const char *const keys[] = {"command", "env", "stdin", "separate_stderr", "terminal"};
    const char *term = getenv("TERM");

    keyboard_describe(spec);
    /* As with docker, --env NAME passes on the value that it has here. */
    for (char **item = spec->env.items; item && *item; item++)
        if (!strchr(*item, '=') && getenv(*item))
            replace_string(item, xasprintf("%s=%s", *item, getenv(*item)));
    if (term && (spec->terminal.output || spec->terminal.errors) &&
        !strv_getenv(&spec->env, "TERM"))
        strv_setenv(&spec->env, "TERM", term);

    auto_spec struct spec checked = spec_copy(spec);
    auto_json json_t *stated = spec_to_json(spec);

    checked.name = xstrdup("exec");
    if (spec_check(&checked, SPEC_BY_FLAG, err) < 0)
        return error_result(err);
    *ret_command = json_object();
    for (size_t i = 0; i < ARRAY_LEN(keys); i++)
        if (json_at(stated, keys[i]))
            json_object_set(*ret_command, keys[i], json_at(stated, keys[i]));
    return 0;
}

static int refuse_state(const json_t *workload, struct error *err)
{
    enum workload_state state = phrase_state(workload);
    const char *message = json_text_at(workload, "message");

    return error_refuse(err, EBUSY, "%s is %s, and only a running job can be entered.%s%s",
                        json_text_at(workload, "name"), workload_state_name(state),
                        *message ? " " : "", message);
}

/* Gives -EAGAIN for what may pass in a moment. */
static int try_to_enter(struct session *session, struct invocation *call, const json_t *command,
                        struct error *err)
{
    auto_json json_t *workload = NULL;

    if (client_get_workload(&call->client, call->words.items[0], &workload, err) < 0 ||
        follower_check_is_one_job(workload, "exec", err) < 0)
        return error_result(err);
    if (phrase_state(workload) != STATE_RUNNING) {
        refuse_state(workload, err);
        return phrase_state(workload) == STATE_STARTING ? -EAGAIN : error_result(err);
    }

    int result = keyboard_attach(&session->keyboard, &call->client, json_int_at(workload, "id"),
                                 &call->spec, command, err);

    /* Nothing runs before we have sent a frame, so a second try cannot run it twice. */
    return result == -EBUSY || result == -ECONNRESET ? -EAGAIN : result;
}

static void serve_signals(struct session *session)
{
    struct signalfd_siginfo info;

    while (read(session->signals, &info, sizeof(info)) == sizeof(info))
        if (!keyboard_take_signal(&session->keyboard, (int)info.ssi_signo))
            session->left_by = (int)info.ssi_signo;
}

static int enter(struct session *session, struct invocation *call, struct error *err)
{
    int64_t deadline_ms = clock_steady_ms() + START_PATIENCE_MS;
    auto_json json_t *command = NULL;
    int result = describe_command(&call->spec, &command, err);

    while (result == 0 && !session->left_by) {
        result = try_to_enter(session, call, command, err);
        if (result != -EAGAIN || clock_steady_ms() >= deadline_ms)
            break;
        poll(&(struct pollfd){session->signals, POLLIN}, 1, TRY_AGAIN_MS);
        serve_signals(session);
        result = 0;
    }
    return result;
}

static void take_frame(struct session *session, struct frame frame)
{
    struct error ignored;
    int result = 0;

    if (frame.kind == FRAME_EXIT)
        json_parse(frame.data, frame.length, &session->end, &ignored);
    while (frame_is_output(&frame) && !session->left_by &&
           (result = console_write(&frame, session->signals, -1)) == -EINTR)
        serve_signals(session);
    if (result < 0 && !session->left_by) {
        session->left_by = result == -EPIPE ? SIGPIPE : SIGHUP;
        session->write_error = result == -EPIPE || result == -EIO ? 0 : -result;
    }
}

static void converse(struct session *session)
{
    struct keyboard *keyboard = &session->keyboard;
    struct frame frame;

    while (keyboard_is_attached(keyboard) && !session->end && !session->left_by) {
        struct pollfd polls[KEYBOARD_N_POLLS + 1] = {
            [KEYBOARD_N_POLLS] = {session->signals, POLLIN}};

        keyboard_prepare_poll(keyboard, polls);
        poll(polls, ARRAY_LEN(polls), -1);
        keyboard_serve(keyboard, polls);
        if (keyboard->hung_up)
            session->left_by = SIGHUP;
        if (polls[KEYBOARD_N_POLLS].revents)
            serve_signals(session);
        while (!session->end && keyboard_next(keyboard, &frame))
            take_frame(session, frame);
    }
    keyboard_detach(keyboard);
}

int command_exec(struct invocation *call, struct error *err)
{
    auto_close int signals = console_watch_signals(err), impatience = console_watch_impatience();
    struct session session = {{KEYS_NONE, EXCHANGE_NONE}, signals};

    call->client.impatience_fd = impatience;
    if (signals < 0 || enter(&session, call, err) < 0)
        return error_result(err);
    converse(&session);

    auto_json json_t *end = session.end;

    if (session.write_error)
        return error_sys(err, session.write_error, "cannot write the command's output");
    /* A shell ends a loop or script only if its child died of the Ctrl-C. */
    if (session.left_by == SIGINT)
        console_die_by(getpid(), SIGINT);
    if (session.left_by)
        return EXIT_BY_SIGNAL + session.left_by;
    if (json_int_at(end, "exit_code") < 0)
        return error_fail(err, ECONNRESET, "%s ended before the command had.",
                          call->words.items[0]);
    if (*json_text_at(end, "message"))
        output_note("%s", json_text_at(end, "message"));
    return (int)json_int_at(end, "exit_code");
}
