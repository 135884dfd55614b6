/* The supervisors' and the warden's readings. */
#include "base/clock.h"
#include "executor/local/private.h"

#include <poll.h>

/* A reading is used for this long, and a new one is waited for at most this long. */
#define FRESH_MS 500
#define SAMPLE_WAIT_MS 100

void samples_tell_interval(const struct supervised *self)
{
    json_int_t interval_ms = self->local->settings.sample_interval_ms;

    if (self->plan)
        json_put(self->plan, "sample_interval_ms", json_integer(interval_ms));
    else
        supervised_tell(self, json_pack("{sI}", "sample_interval_ms", interval_ms), -1);
}

void samples_take_host(struct supervised *self, const json_t *document)
{
    const struct executor_events *events = &self->local->events;
    struct host_reading reading = host_reading_from_json(document);

    self->sample_due = false;
    self->sampled_ms = clock_steady_ms();
    events->host_used(events->context, self->id, &reading);
}

static int64_t number_at(const json_t *figures, size_t index)
{
    return json_integer_value(json_array_get(figures, index));
}

void samples_take_gpus(struct local *local, const json_t *jobs)
{
    for (size_t i = 0; i < json_array_size(jobs); i++) {
        const json_t *figures = json_array_get(jobs, i);
        const struct supervised *self = supervised_find(local, number_at(figures, 0));
        struct gpu_reading readings[MAX_GPUS_PER_MEMBER];
        size_t count = 0;

        if (!self || (int64_t)self->attempt_number != number_at(figures, 1))
            continue;
        for (size_t at = 2; at + 3 <= json_array_size(figures) && count < ARRAY_LEN(readings);
             at += 3)
            readings[count++] = (struct gpu_reading){
                number_at(figures, at), number_at(figures, at + 1), number_at(figures, at + 2)};
        local->events.gpus_used(local->events.context, self->id, readings, count);
    }
}

/* One that has not answered the last time is not waited for again. */
static bool ask(struct supervised *self, int64_t now_ms)
{
    if (self->sample_due || self->supervisor == UNSET || now_ms - self->sampled_ms < FRESH_MS)
        return false;
    return self->sample_due = supervised_tell(self, json_pack("{sb}", "sample", true), -1) == 0;
}

static void await_answer(struct local *local, int64_t id, int64_t deadline_ms)
{
    /* Any message may be the news of its end, so it is looked up again after each. */
    for (struct supervised *self; (self = supervised_find(local, id)) && self->sample_due &&
                                  self->control >= 0 &&
                                  poll(&(struct pollfd){self->control, POLLIN}, 1,
                                       (int)max_i64(0, deadline_ms - clock_steady_ms())) > 0;)
        supervised_receive(self);
}

void local_sample(struct executor *executor, int64_t id)
{
    struct local *local = local_of(executor);
    int64_t now_ms = clock_steady_ms();
    auto_buf struct buf asked = {0};
    struct supervised *self;

    LIST_FOREACH(self, &local->attempts, link)
        if ((id == UNSET || self->id == id) && ask(self, now_ms))
            buf_add(&asked, &self->id, sizeof(self->id));
    for (size_t i = 0; i < asked.length / sizeof(id); i++)
        await_answer(local, ((const int64_t *)asked.data)[i], now_ms + SAMPLE_WAIT_MS);
}
