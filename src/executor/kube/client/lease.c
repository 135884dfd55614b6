/* No clocks are compared: a lease has run out when it has been seen unchanged for its duration. */
#include "executor/kube/client/lease.h"

#include "base/clock.h"

#include <unistd.h>

#define LEASES "/apis/coordination.k8s.io/v1/namespaces/" KUBE_LEASE_NAMESPACE "/leases"
#define LEASE LEASES "/" KUBE_LEASE_NAME

#define DURATION_MS 15000
#define WRITES_FOR_MS 10000
#define RENEW_MS 3000
#define RETRY_MS 500
#define TIMEOUT_MS 4000

#define VERSION_MISSING 422 /* somebody has made it since we found none */

#define RIVAL "another server drives this cluster: %.400s"

static const char *holder_of(const json_t *lease)
{
    return json_text_at(lease, "spec.holderIdentity");
}

static bool is_rivals(const struct kube_lease *self)
{
    return *holder_of(self->object) && !text_equal(holder_of(self->object), self->identity);
}

static void remember(struct kube_lease *self, json_t *object)
{
    json_decref(self->object);
    self->object = json_incref(object);
}

/* With the version that was last seen, so it fails if anybody has written in between. A PUT also
 * makes a Lease, and unlike a POST, RBAC can allow it for one name. */
static struct kube_call claim(struct kube_lease *self, const char *holder)
{
    struct word now = clock_format(clock_wall_ms());

    self->sent_ms = clock_steady_ms();
    return (struct kube_call){
        "PUT",
        LEASE,
        json_pack("{s{ss sO*} s{so si so}}", "metadata", "name", KUBE_LEASE_NAME, "resourceVersion",
                  json_at(self->object, "metadata.resourceVersion"), "spec", "holderIdentity",
                  json_text(holder), "leaseDurationSeconds", DURATION_MS / 1000, "renewTime",
                  json_textf("%.*s000Z", (int)strlen(now.text) - 1, now.text)),
        .once = true,
        .timeout_ms = TIMEOUT_MS,
        .context = self};
}

static void note_renewal(struct kube_lease *self, json_t *object)
{
    remember(self, object);
    kube_allow_writes_until(self->client, self->sent_ms + WRITES_FOR_MS);
    timer_set_ms(self->timer, RENEW_MS);
}

static void on_claimed(void *context, const struct kube_answer *answer)
{
    struct kube_lease *self = context;

    self->in_doubt = !kube_succeeded(answer);
    if (!self->in_doubt) {
        note_renewal(self, answer->body);
        return;
    }
    log_line("cannot renew the lease on the cluster: %s", answer->problem);
    timer_set_ms(self->timer, answer->retry_after_ms);
}

static void on_read(void *context, const struct kube_answer *answer)
{
    struct kube_lease *self = context;

    if (!kube_succeeded(answer) && answer->status != KUBE_NOT_FOUND) {
        timer_set_ms(self->timer, max_i64(RETRY_MS, answer->retry_after_ms));
        return;
    }
    remember(self, kube_succeeded(answer) ? answer->body : NULL);
    if (is_rivals(self)) {
        auto_free char *why = xasprintf(RIVAL, holder_of(self->object));

        kube_allow_writes_until(self->client, 0);
        self->lost(self->context, why);
        return;
    }
    self->in_doubt = false;
    timer_set_ms(self->timer, self->sent_ms + RETRY_MS - clock_steady_ms());
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
    struct kube_lease *self = context;
    struct kube_call call = self->in_doubt ? (struct kube_call){.path = LEASE,
                                                                .once = true,
                                                                .timeout_ms = TIMEOUT_MS,
                                                                .context = self}
                                           : claim(self, self->identity);

    (void)fd, (void)what;
    call.done = self->in_doubt ? on_read : on_claimed;
    kube_send(self->client, &self->request, call);
}

static int read_now(struct kube_lease *self, struct error *err)
{
    struct kube_answer answer;
    int status = kube_call_now(
        self->client, (struct kube_call){.path = LEASE, .timeout_ms = DURATION_MS}, &answer);
    auto_json json_t *body = answer.body;

    if (!kube_succeeded(&answer) && status != KUBE_NOT_FOUND)
        return error_fail(err, EACCES, "cannot read the lease on the cluster: %s", answer.problem);
    remember(self, status == KUBE_NOT_FOUND ? NULL : body);
    return 0;
}

static int outwait_rival(struct kube_lease *self, struct error *err)
{
    auto_json json_t *first_seen = json_incref(self->object);
    int64_t until_ms = clock_steady_ms() + DURATION_MS;

    log_line("waiting up to %d s to see whether this still runs: %s", DURATION_MS / 1000,
             holder_of(self->object));
    while (is_rivals(self) && clock_steady_ms() < until_ms) {
        usleep(RETRY_MS * 1000);
        if (read_now(self, err) < 0)
            return error_result(err);
        if (is_rivals(self) &&
            !json_equal(json_at(first_seen, "spec"), json_at(self->object, "spec")))
            return error_fail(err, EBUSY, RIVAL ". Use that one, or stop it first.",
                              holder_of(self->object));
    }
    return 0;
}

int kube_lease_take(struct kube_lease *self, struct kube_client *client, const char *identity,
                    void (*lost)(void *context, const char *why), void *context, struct error *err)
{
    *self = (struct kube_lease){client, xstrdup(identity),
                                .timer = evtimer_new(client->loop, on_timer, self), .lost = lost,
                                .context = context};
    for (int tries = 1;; tries++) {
        struct kube_answer answer;

        if (read_now(self, err) < 0 || (is_rivals(self) && outwait_rival(self, err) < 0))
            return error_result(err);

        int status = kube_call_now(client, claim(self, identity), &answer);
        auto_json json_t *body = answer.body;

        if (kube_succeeded(&answer)) {
            note_renewal(self, body);
            return 0;
        }
        if ((status != KUBE_CONFLICT && status != VERSION_MISSING) || tries == 3)
            return error_fail(err, EACCES, "cannot take the lease on the cluster: %s",
                              answer.problem);
    }
}

void kube_lease_close(struct kube_lease *self)
{
    struct kube_answer answer = {0};
    struct error ignored;

    if (!self->client)
        return;
    /* A renewal that was under way may have changed its version. */
    if (clock_steady_ms() < self->client->writes_until_ms && !self->client->trouble[0] &&
        !(self->request && read_now(self, &ignored) < 0) && !is_rivals(self))
        kube_call_now(self->client, claim(self, NULL), &answer);
    kube_cancel(&self->request);
    json_decref(answer.body);
    json_decref(self->object);
    event_free(self->timer);
    free(self->identity);
}
