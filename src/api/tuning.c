/* Fine-tuning jobs, under /v1/customization. */
#include "model/catalog/tuning.h"

#include "api/page.h"
#include "base/log_reader.h"

#define LOG_LINES 2000
#define MAX_LOG_BYTES MIB
#define MAX_PAGE_MIB 16

/* The server does nothing else meanwhile. Two, since the latest may have only just begun. */
#define MAX_LOG_SEGMENTS 2

static const struct page_field sorts[] = {{"created_at"}, {0}};

static const struct page_field filters[] = {
    {"status"},
    {"namespace"},
    {"project"},
    {"base_model"},
    {"dataset", .prefix_path = "dataset_namespace"},
    {"training_type"},
    {"finetuning_type"},
    {"epochs", .is_number = true},
    {"batch_size", .is_number = true},
    {"log_every_n_steps", .is_number = true},
    {0},
};

int route_create_job(struct request *request, struct error *err)
{
    const char *wandb_key =
        evhttp_find_header(evhttp_request_get_input_headers(request->http), "wandb-api-key");
    auto_json json_t *body = NULL;
    json_t *job = NULL;

    if (request_submission(request, &body, err) < 0 ||
        control_create_tuning_job(request->api->control, &request->caller, body, wandb_key, &job,
                                  err) < 0)
        return error_result(err);
    reply_header(request->http, "Location",
                 word_format("/v1/customization/jobs/%s", json_text_at(job, "id")).text);
    return reply_json(request, HTTP_CREATED, job);
}

int route_list_jobs(struct request *request, struct error *err)
{
    struct control *control = request->api->control;
    auto_page struct page page = {0};
    auto_json json_t *summaries = NULL;

    if (page_read(request, sorts, filters, &page, err) < 0 ||
        control_list_tuning_jobs(control, &request->caller, &summaries, err) < 0)
        return error_result(err);

    auto_json json_t *reply = page_select(&page, summaries);
    json_t *data = json_at(reply, "data");

    for (size_t i = 0, bytes = 0; i < json_array_size(data); i++) {
        json_t *job = NULL;

        if (control_show_tuning_job(control, json_int_at(json_array_get(data, i), "id"), false,
                                    &job, err) < 0)
            return error_result(err);
        json_array_set_new(data, i, job);
        bytes += json_rough_size(job);
        /* Pages go by number, so one cannot end early. */
        if (bytes > MAX_PAGE_MIB * MIB)
            return error_invalid(err, "page_size: a page has at most %d MiB. Try page_size=%zu.",
                                 MAX_PAGE_MIB, i);
    }
    return reply_json(request, HTTP_OK, take_ptr(&reply));
}

int route_show_job(struct request *request, struct error *err)
{
    json_t *job = NULL;

    if (control_show_tuning_job(request->api->control, request->id, true, &job, err) < 0)
        return error_result(err);
    return reply_json(request, HTTP_OK, job);
}

int route_job_status(struct request *request, struct error *err)
{
    auto_json json_t *job = NULL;

    if (control_show_tuning_job(request->api->control, request->id, true, &job, err) < 0)
        return error_result(err);
    return reply_json(request, HTTP_OK, json_incref(json_at(job, "status_details")));
}

int route_cancel_job(struct request *request, struct error *err)
{
    if (control_cancel(request->api->control, request->id, err) < 0)
        return error_result(err);
    return route_show_job(request, err);
}

/* Empties `frames`. A NUL would end the text. */
static void take_output(struct buf *frames, struct buf *text)
{
    struct frame frame;

    for (size_t used = 0, size;
         (size = frame_read(buf_text(frames) + used, frames->length - used, &frame));
         used += size) {
        if (frame.kind == FRAME_OFFSET)
            continue;
        buf_add(text, frame.data, frame.length);
        for (size_t i = text->length - frame.length; i < text->length; i++)
            if (!text->data[i])
                text->data[i] = ' ';
    }
    if (text->length > MAX_LOG_BYTES)
        buf_drop(text, text->length - MAX_LOG_BYTES);
    buf_clear(frames);
}

static void read_tail(int taken_folder, struct buf *text)
{
    struct log_reader log = LOG_READER_AT(0);
    struct log_tail tail = {.n_lines = LOG_LINES};
    auto_buf struct buf frames = {0};
    bool found = false;

    if (!log_reader_open(&log, taken_folder))
        return;
    for (int i = 0; i < MAX_LOG_SEGMENTS && !found; i++)
        found = log_reader_step_to_tail(&log, &tail, &frames);
    if (!found)
        log.offset = log.segment.offset;
    do {
        take_output(&frames, text);
        if (log.offset < tail.end)
            log_reader_read(&log, &frames);
    } while (frames.length);
    log_reader_close(&log);
}

int route_job_logs(struct request *request, struct error *err)
{
    struct control *control = request->api->control;
    auto_json json_t *workload = NULL;
    auto_buf struct buf output = {0};

    if (control_show(control, request->id, &workload, err) < 0)
        return error_result(err);

    int64_t attempt = json_int_at(workload, "attempt");

    if (attempt > 0)
        read_tail(control_open_output(control, request->id, attempt), &output);
    return reply_json(request, HTTP_OK, tuning_show_logs(workload, buf_text(&output)));
}
