#include "cli/screen.h"

#include "base/clock.h"
#include "cli/console.h"
#include "model/quantity.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <termios.h>
#include <unistd.h>

/* The alternate screen, without a cursor or wrapping, and back. */
#define ENTER "\033[?1049h\033[?25l\033[?7l"
#define LEAVE "\033[?7h\033[?25h\033[?1049l"

#define FARTHEST 1000000

struct screen {
    const struct live_view *view;
    struct termios saved_modes;
    bool has_keys, done;
    int fatal_signal;
    struct strv shown; /* a line for each row */
    int64_t first_line, n_rows;
    int64_t fetched_ms;
    struct error trouble; /* its code is 0 while all is well */
};

bool screen_is_available(void)
{
    return isatty(STDOUT_FILENO) && !text_equal(getenv("TERM"), "dumb");
}

static struct winsize window_size(void)
{
    struct winsize size = {0};

    /* A serial line has none. */
    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) < 0 || !size.ws_row || !size.ws_col)
        return (struct winsize){.ws_row = 24, .ws_col = 80};
    return size;
}

/* The last column stays empty: erasing the rest of a full line would take its last character. */
struct page screen_page(void)
{
    return (struct page){.width = isatty(STDOUT_FILENO) ? max_i64(window_size().ws_col - 1, 1) : 0,
                         .ascii = !output_takes_utf8()};
}

static void take_terminal(struct screen *screen)
{
    struct termios modes = screen->saved_modes;

    modes.c_lflag &= ~(ICANON | ECHO);
    modes.c_cc[VMIN] = 1;
    modes.c_cc[VTIME] = 0;
    /* It arrives as a key, so that the terminal is given back before we stop. */
    modes.c_cc[VSUSP] = _POSIX_VDISABLE;
    if (screen->has_keys)
        tcsetattr(STDIN_FILENO, TCSADRAIN, &modes);
    strv_clear(&screen->shown);
}

static void enter(struct screen *screen)
{
    /* In the background this stops us, until the modes are no longer those of a shell's prompt. */
    tcdrain(STDIN_FILENO);
    screen->has_keys = tcgetattr(STDIN_FILENO, &screen->saved_modes) == 0;
    take_terminal(screen);
    fputs(ENTER, stdout);
}

static void leave(struct screen *screen)
{
    /* On a terminal without a second screen, the prompt comes on the last row. */
    printf("\033[%dH\033[K" LEAVE, window_size().ws_row);
    fflush(stdout);
    if (screen->has_keys)
        tcsetattr(STDIN_FILENO, TCSADRAIN, &screen->saved_modes);
    strv_clear(&screen->shown);
}

static void add_footer(const struct screen *screen, struct page *page, int64_t n_lines)
{
    const char *quit = screen->has_keys ? "q quits" : "Ctrl-C quits";

    if (screen->trouble.code)
        page_add_line(page, RED, "As of %s ago: %s %s%s.",
                      quantity_approximate_duration(clock_steady_ms() - screen->fetched_ms).text,
                      screen->trouble.message, screen->trouble.refused ? "" : "Trying again; ",
                      quit);
    else if (n_lines > screen->n_rows)
        page_add_line(page, DIM, "Lines %d-%d of %d. %s%s.", (int)screen->first_line + 1,
                      (int)(screen->first_line + screen->n_rows), (int)n_lines,
                      screen->has_keys ? "Arrows scroll; " : "", quit);
    else
        page_add_line(page, DIM, "%s.", quit);
}

/* Writes only the rows that have changed, over what was there, so that nothing flickers. */
static void paint(struct screen *screen)
{
    struct page page = screen_page();
    struct strv rows = {0};
    int64_t height = window_size().ws_row;

    page.height = screen->n_rows = max_i64(height - 1, 1);
    screen->view->draw(screen->view->context, &page);

    int64_t n_lines = (int64_t)page.lines.count;

    screen->first_line = max_i64(0, min_i64(screen->first_line, n_lines - screen->n_rows));
    add_footer(screen, &page, n_lines);
    for (int64_t row = 0, line = screen->first_line; row < height; row++, line++) {
        const char *text = row == screen->n_rows ? page.lines.items[n_lines]
                           : line < n_lines      ? page.lines.items[line]
                                                 : "";

        if (row >= (int64_t)screen->shown.count || !text_equal(screen->shown.items[row], text))
            printf("\033[%dH%s\033[K", (int)row + 1, text);
        strv_add(&rows, text);
    }
    screen->done |= fflush(stdout) != 0;
    strv_clear(&screen->shown);
    screen->shown = rows;
    strv_clear(&page.lines);
}

/* Returns how many bytes the key took. */
static size_t take_key(struct screen *screen, const char *keys)
{
    const struct {
        const char *spellings[4];
        int64_t lines;
    } moves[] = {
        {{"k", "\033[A", "\033OA"}, -1},
        {{"j", "\033[B", "\033OB"}, 1},
        {{"b", "\033[5~"}, -screen->n_rows},
        {{" ", "\033[6~"}, screen->n_rows},
        {{"g", "\033[H", "\033OH", "\033[1~"}, -FARTHEST},
        {{"G", "\033[F", "\033OF", "\033[4~"}, FARTHEST},
    };

    for (size_t i = 0; i < ARRAY_LEN(moves); i++) {
        for (size_t j = 0; j < ARRAY_LEN(moves[i].spellings) && moves[i].spellings[j]; j++) {
            if (text_after(keys, moves[i].spellings[j])) {
                screen->first_line = max_i64(0, screen->first_line + moves[i].lines);
                return strlen(moves[i].spellings[j]);
            }
        }
    }
    /* F2 is "\033OQ". */
    if (text_after(keys, "\033O"))
        return strnlen(keys, strlen("\033OQ"));
    screen->done |= *keys == 'q' || *keys == 'Q';
    if (*keys == CTRL('L'))
        strv_clear(&screen->shown);
    if (*keys && (cc_t)*keys == screen->saved_modes.c_cc[VSUSP]) {
        leave(screen);
        kill(0, SIGTSTP);
        enter(screen);
    }
    return 1;
}

static void read_keys(struct screen *screen)
{
    char keys[256] = "";
    ssize_t length = read(STDIN_FILENO, keys, sizeof(keys) - 1);

    screen->done |= length == 0 || (length < 0 && errno != EAGAIN);
    for (ssize_t at = 0; at < length;)
        at += (ssize_t)take_key(screen, keys + at);
}

static void read_signals(struct screen *screen, int signals)
{
    struct signalfd_siginfo info;

    while (read(signals, &info, sizeof(info)) == sizeof(info)) {
        if (info.ssi_signo == SIGWINCH || info.ssi_signo == SIGCONT) {
            take_terminal(screen);
            continue;
        }
        screen->done = true;
        if (info.ssi_signo != SIGINT)
            screen->fatal_signal = (int)info.ssi_signo;
    }
}

static void fetch(struct screen *screen)
{
    if (screen->view->fetch(screen->view->context, &screen->trouble) == 0) {
        screen->trouble.code = 0;
        screen->fetched_ms = clock_steady_ms();
    }
}

int screen_run(const struct live_view *view, struct error *err)
{
    auto_close int signals = console_watch_signals(err);
    struct screen screen = {view, .fetched_ms = clock_steady_ms()};
    int64_t due_ms = screen.fetched_ms + view->interval_ms;

    if (signals < 0)
        return signals;
    enter(&screen);
    for (paint(&screen); !screen.done;) {
        struct pollfd polls[] = {{signals, POLLIN}, {screen.has_keys ? STDIN_FILENO : -1, POLLIN}};

        poll(polls, ARRAY_LEN(polls), (int)max_i64(due_ms - clock_steady_ms(), 0));
        read_signals(&screen, signals);
        if (polls[1].revents)
            read_keys(&screen);
        if (screen.done)
            break;
        if (clock_steady_ms() >= due_ms) {
            fetch(&screen);
            due_ms = clock_steady_ms() + view->interval_ms;
        }
        paint(&screen);
    }
    leave(&screen);
    if (screen.fatal_signal)
        console_die_by(getpid(), screen.fatal_signal);
    return 0;
}
