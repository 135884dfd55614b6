/* Answering jobs' processes: lending to those that ask, and taking loans back for those whom the
 * driver has refused their own. loans.c has the arithmetic. */
#include "base/clock.h"
#include "model/outcome.h"
#include "warden/private.h"

#include <inttypes.h>
#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

/* A new loan is left alone this long, since its borrower is about to use it. */
#define FRESH_LOAN_MS 1000

/* A driver that refuses this often with room to spare has some other reason. */
#define MAX_TRIES_WITH_ROOM 3

/* For this long after a loan was last seen, its memory may still be on its way back. */
#define LOAN_AFTERMATH_MS 10000

#define MAX_CALLERS_PER_JOB 2048

/* The stakes in one card. */
struct book {
    struct card *card;
    struct account **accounts;
    size_t count;
    int64_t free_mib;
};

#define auto_book __attribute__((cleanup(book_close)))

static void book_close(struct book *book)
{
    free(book->accounts);
}

static struct stake *stake_in(const struct book *book, size_t i)
{
    return (struct stake *)book->accounts[i];
}

static struct book book_open(struct warden *warden, struct card *card)
{
    struct book book = {.card = card};
    struct job *job;

    sample_card(warden, card, true);
    book.free_mib = card->gpu.problem[0] ? 0 : card->free_mib;
    TAILQ_FOREACH(job, &warden->jobs, link) {
        struct stake *stake = job_stake(job, card);

        if (!stake || stake->booking.whole)
            continue;
        book.accounts = xreallocarray(book.accounts, book.count + 1, sizeof(*book.accounts));
        book.accounts[book.count++] = &stake->account;
    }
    return book;
}

/* What the job counts as its use, which is what its cap is held against. */
static int64_t counted_use(const struct stake *stake)
{
    struct holdings holdings;

    ledger_read_holdings(stake->job->ledger_fd, stake->ledger_gpu, &holdings);
    return holdings.mib + stake->unseen_mib;
}

/* Lowers first and looks afterwards: a claim either sees the lower loan, or is seen by us. */
static void take_unused_loan(struct stake *stake)
{
    struct account *account = &stake->account;
    int64_t before = account->loan;

    if (before <= account_borrowed(account))
        return;
    account->loan = account_borrowed(account);
    stake_write_loan(stake);
    account->loan = max_i64(account->loan, min_i64(before, counted_use(stake) - account->request));
    stake_write_loan(stake);
}

static struct stake *stake_of(const struct caller *caller)
{
    return &caller->job->stakes[caller->request.gpu];
}

static int64_t mib_of(const struct caller *caller)
{
    uint64_t bytes = caller->request.bytes;

    return bytes > QUANTITY_MAX_BYTES ? QUANTITY_MAX_BYTES / MIB : (int64_t)(bytes + MIB - 1) / MIB;
}

static void answer(struct caller *caller, enum warden_answer word)
{
    struct warden_reply reply = {word};

    send(caller->fd, &reply, sizeof(reply), MSG_DONTWAIT | MSG_NOSIGNAL);
    caller->waiting = false;
    if (word == WARDEN_NO)
        caller->n_needs = 0;
}

/* Lending */

static bool lend(const struct book *book, struct stake *stake, int64_t claim_mib)
{
    int64_t wanted = counted_use(stake) + claim_mib, now = clock_steady_ms(), loan = -1;
    size_t own = 0;

    while (own < book->count && stake_in(book, own) != stake)
        own++;
    if (own == book->count)
        return true; /* it has become whole */
    for (int pass = 0; pass < 2 && loan < 0; pass++) {
        for (size_t i = 0; pass && i < book->count; i++)
            if (i != own && now - stake_in(book, i)->lent_at_ms >= FRESH_LOAN_MS)
                take_unused_loan(stake_in(book, i));
        loan = loans_offer(book->accounts, book->count, own, wanted, book->free_mib);
    }
    if (loan < 0)
        return false;
    stake->account.loan = loan;
    stake->lent_at_ms = now;
    book->card->lent_until_ms = loan ? now : book->card->lent_until_ms;
    stake_write_loan(stake);
    return true;
}

static void serve_borrower(const struct book *book, struct caller *caller, bool needed_elsewhere)
{
    struct stake *stake = stake_of(caller);
    const struct account *account = &stake->account;
    int64_t claim_mib = caller->request.kind == WARDEN_BORROW ? mib_of(caller) : 0;
    int64_t unexplained_mib = book->card->unexplained.mib - book->card->gpu.foreign_mib;

    if (caller->request.kind == WARDEN_MEASURE && unexplained_mib > mib_of(caller) / 2)
        answer(caller, WARDEN_CHARGE_IT);
    else if (!needed_elsewhere)
        answer(caller, lend(book, stake, claim_mib) ? WARDEN_TRY_AGAIN : WARDEN_NO);
    else if (counted_use(stake) + claim_mib <= account->request + account->loan)
        answer(caller, WARDEN_TRY_AGAIN);
    /* One that owes must be free to act on its notice. Any other waits for lending to resume. */
    else if (account->recalled || clock_steady_ms() >= caller->deadline_ms)
        answer(caller, WARDEN_NO);
}

/* Taking back */

static int64_t mib_refused(const struct caller *caller)
{
    int64_t mib = mib_of(caller) ? mib_of(caller) : LOAN_CHUNK_MIB;

    return min_i64(mib, stake_of(caller)->account.request);
}

/* The driver may need more than it was asked for, so each further refusal widens the margin: to a
 * point if the size is known, and otherwise to all that is left of the request. */
static int64_t widest_margin(const struct caller *caller)
{
    const struct account *own = &stake_of(caller)->account;

    return mib_of(caller) ? LOAN_HEADROOM_MIB
                          : max_i64(0, own->request - own->used - LOAN_CHUNK_MIB);
}

static int64_t mib_needed(const struct caller *caller)
{
    int doublings = (int)min_i64(caller->n_needs - 2, 24);
    int64_t margin = doublings < 0 ? 0 : (int64_t)(LOAN_CHUNK_MIB / 4) << doublings;

    return mib_refused(caller) + min_i64(margin, widest_margin(caller));
}

/* What the card would have free if nobody had borrowed. This goes by who has a right to be there,
 * not by the free figure, which lags: a dead process leaves NVML's list before its memory is back.
 */
static int64_t room_without_loans(const struct book *book)
{
    const struct card *card = book->card;
    int64_t room = card->gpu.used_mib + book->free_mib;

    for (size_t i = 0; i < book->count; i++)
        if (!book->accounts[i]->ending)
            room -= min_i64(book->accounts[i]->used, book->accounts[i]->request);
    return room - card->strangers_mib;
}

/* Once its supervisor has died, a borrower's processes pass for strangers until they are ended. */
static bool has_orphaned_borrower(const struct book *book)
{
    const struct card *card = book->card;

    for (size_t i = 0; i < book->count && !card->pids_unknown; i++) {
        const struct stake *stake = stake_in(book, i);
        bool seen = false;

        for (size_t j = 0; j < card->n_users; j++)
            seen |= card->users[j].job_id == stake->job->id;
        if (!seen && stake->counted_mib > stake->account.request)
            return true;
    }
    return false;
}

static void recall(struct warden *warden, const struct book *book, int64_t wanted)
{
    auto_free bool *asked = xcalloc(book->count, sizeof(*asked));

    loans_recall(book->accounts, book->count, wanted, book->free_mib, asked);
    for (size_t i = 0; i < book->count; i++) {
        struct stake *stake = stake_in(book, i);

        if (asked[i])
            stake->latest_debt = (struct debt){stake->account.loan,
                                               clock_steady_ms() + warden->settings.loan_grace_ms};
        /* Each notice has its own grace, and a later one does not put off an earlier. */
        if (!stake->first_debt.due_ms ||
            account_borrowed(&stake->account) <= stake->first_debt.loan_mib)
            stake->first_debt =
                account_owed(&stake->account) ? stake->latest_debt : (struct debt){0};
        if (!asked[i])
            continue;
        stake_write_loan(stake);
        ledger_post_notice(stake->job->ledger_fd);
        if (stake->job->reclaim_signal)
            job_signal_gpu_processes(warden, stake->job, book->card, stake->job->reclaim_signal);
    }
}

static void end_borrower(const struct warden *warden, struct stake *stake)
{
    struct job *job = stake->job;

    stake->account.ending = true;
    if (!job->condemned)
        job_note(job, VERDICT_RECLAIMED, !job->workspace, stake->peak_mib,
                 "It had borrowed %" PRId64 " MiB of GPU %d, and did not free %" PRId64
                 " of them within "
                 "%s of being asked, so its GPU processes were ended.",
                 account_borrowed(&stake->account), stake->card->gpu.index,
                 account_borrowed(&stake->account) - stake->first_debt.loan_mib,
                 quantity_format_duration(warden->settings.loan_grace_ms).text);
    if (job->workspace)
        job_signal_gpu_processes(warden, job, stake->card, SIGKILL);
    else
        job_end(warden, job);
}

static void end_overdue_borrower(const struct warden *warden, const struct book *book,
                                 int64_t wanted)
{
    auto_free bool *overdue = xcalloc(book->count, sizeof(*overdue));
    int64_t now = clock_steady_ms();

    for (size_t i = 0; i < book->count; i++)
        overdue[i] =
            stake_in(book, i)->first_debt.due_ms && now >= stake_in(book, i)->first_debt.due_ms;

    size_t victim =
        loans_choose_victim(book->accounts, book->count, overdue, wanted, book->free_mib);

    if (victim < book->count)
        end_borrower(warden, stake_in(book, victim));
}

/* `promised` is the free memory that earlier callers have just been told to take. Returns whether
 * loans are to be recalled for this one. */
static bool serve_owner(const struct warden *warden, const struct book *book, struct caller *caller,
                        int64_t *promised)
{
    int64_t now = clock_steady_ms(), refused = mib_refused(caller),
            free = book->free_mib - *promised;
    int64_t recoverable = loans_recoverable(book->accounts, book->count, free);
    bool borrowed = recoverable > free;

    if (mib_needed(caller) <= free || (!borrowed && refused <= free)) {
        bool worth_trying = (borrowed && mib_needed(caller) < refused + widest_margin(caller)) ||
                            caller->n_tries_with_room++ < MAX_TRIES_WITH_ROOM;

        *promised += mib_needed(caller);
        answer(caller, worth_trying ? WARDEN_TRY_AGAIN : WARDEN_NO);
    } else if ((now > book->card->lent_until_ms + LOAN_AFTERMATH_MS ||
                refused > room_without_loans(book)) &&
               !has_orphaned_borrower(book)) {
        /* Loans are not what stands in its way, so nobody is made to suffer for it. */
        answer(caller, WARDEN_NO);
    } else if (now >= caller->deadline_ms) {
        job_note(caller->job, "LoanNotReturned", false, 0,
                 "It was refused %" PRId64
                 " MiB within its request, since what others had borrowed "
                 "of GPU %d did not come back within %s.",
                 refused, book->card->gpu.index,
                 quantity_format_duration(warden->settings.loan_wait_ms).text);
        answer(caller, WARDEN_NO);
    }
    return caller->waiting && refused <= recoverable + *promised;
}

static bool is_about(const struct caller *caller, const struct card *card)
{
    return (caller->waiting || caller->n_needs) && stake_of(caller)->card == card;
}

static void serve_owners(struct warden *warden, const struct book *book)
{
    int64_t promised = 0, wanted = 0, headroom = 0;
    struct caller *caller;

    for (size_t i = 0; i < book->count; i++)
        take_unused_loan(stake_in(book, i));
    TAILQ_FOREACH(caller, &warden->callers, link) {
        if (!is_about(caller, book->card) || !caller->n_needs || !caller->waiting ||
            !serve_owner(warden, book, caller, &promised))
            continue;

        const struct account *own = &stake_of(caller)->account;

        wanted += mib_needed(caller);
        headroom = max_i64(
            headroom, min_i64(LOAN_HEADROOM_MIB, own->request - own->used - mib_needed(caller)));
    }
    if (!wanted)
        return;
    /* Headroom is asked for, but nobody is ended over it. */
    recall(warden, book, promised + wanted + headroom);
    end_overdue_borrower(warden, book, promised + wanted);
}

/* What a borrower still holds when nobody needs it is a loan like any other. */
static void lift_recalls(const struct book *book)
{
    for (size_t i = 0; i < book->count; i++) {
        struct stake *stake = stake_in(book, i);
        struct account *account = &stake->account;

        if (!account->recalled)
            continue;
        account->recalled = false;
        account->loan = min_i64(account_borrowed(account), account->limit - account->request);
        stake->first_debt = (struct debt){0};
        stake_write_loan(stake);
    }
}

static bool advance_card(struct warden *warden, struct card *card)
{
    bool waiting = false, needed = false;
    struct caller *caller;

    TAILQ_FOREACH(caller, &warden->callers, link) {
        waiting |= is_about(caller, card) && caller->waiting;
        /* One that is stopped between our answer and its retry must not end lending for good. */
        needed |= is_about(caller, card) && caller->n_needs &&
                  (caller->waiting || clock_steady_ms() < caller->deadline_ms);
    }
    if (!waiting && (needed || !card->recalling))
        return false;

    auto_book struct book book = book_open(warden, card);

    card->recalling = needed;
    if (needed)
        serve_owners(warden, &book);
    else
        lift_recalls(&book);
    waiting = false;
    TAILQ_FOREACH(caller, &warden->callers, link) {
        if (is_about(caller, card) && !caller->n_needs)
            serve_borrower(&book, caller, needed);
        waiting |= is_about(caller, card) && caller->waiting;
    }
    return waiting;
}

bool lending_advance(struct warden *warden)
{
    bool waiting = false;

    for (size_t i = 0; i < warden->n_cards; i++)
        waiting |= advance_card(warden, &warden->cards[i]);
    return waiting;
}

/* Connections */

void lending_accept(struct warden *warden, struct job *job)
{
    auto_close int fd = accept4(job->listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    size_t count = 0;
    struct caller *caller;

    TAILQ_FOREACH(caller, &warden->callers, link)
        count += caller->job == job;
    if (fd < 0 || count >= MAX_CALLERS_PER_JOB)
        return;
    caller = xcalloc(1, sizeof(*caller));
    *caller = (struct caller){.job = job, .fd = take_fd(&fd)};
    TAILQ_INSERT_TAIL(&warden->callers, caller, link);
    lending_serve(warden, caller);
}

void lending_hang_up(struct warden *warden, struct caller *caller)
{
    TAILQ_REMOVE(&warden->callers, caller, link);
    fd_close(&caller->fd);
    free(caller);
}

void lending_serve(struct warden *warden, struct caller *caller)
{
    struct warden_request request;
    ssize_t length = recv(caller->fd, &request, sizeof(request), MSG_TRUNC);

    if (length < 0 && errno == EAGAIN)
        return;
    if (length != sizeof(request) || caller->waiting || request.gpu >= caller->job->n_stakes ||
        request.kind < WARDEN_BORROW || request.kind > WARDEN_MEASURE) {
        lending_hang_up(warden, caller);
        return;
    }
    if (request.kind != WARDEN_NEED || !caller->n_needs)
        caller->deadline_ms = clock_steady_ms() + warden->settings.loan_wait_ms;
    caller->request = request;
    caller->n_needs = request.kind == WARDEN_NEED ? caller->n_needs + 1 : 0;
    caller->waiting = true;
    if (!stake_of(caller)->card)
        answer(caller, WARDEN_NO);
}
