/* To tell whether every stream that was drawn in has been joined again, a capture numbers its steps
 * and notes which have a successor. At the end only the first stream's last step may lack one. */
#include "simgpu/cuda/capture.h"

#include <stdlib.h>
#include <string.h>

struct capture {
    struct object object;
    struct stream *origin;
    LIST_HEAD(, stream) members;
    CUgraph graph;
    bool owns_graph;
    CUstreamCaptureMode mode;
    pthread_t thread;
    bool invalidated;

    bool *followed; /* by step */
    size_t n_steps, n_followed, room;
};

static struct object_list captures;
static _Thread_local CUstreamCaptureMode thread_mode;

static struct capture *first_capture(void)
{
    return (struct capture *)LIST_FIRST(&captures);
}

static struct capture *next_capture(struct capture *capture)
{
    return (struct capture *)LIST_NEXT(&capture->object, siblings);
}

static bool is_blocking(const struct stream *stream)
{
    return !(stream->flags & CU_STREAM_NON_BLOCKING);
}

static void join(struct stream *stream, struct capture *capture, size_t step)
{
    stream->capture = capture;
    stream->capture_step = step;
    stream->context->n_blocking_captures += is_blocking(stream);
    LIST_INSERT_HEAD(&capture->members, stream, capture_members);
}

static void leave(struct stream *stream)
{
    stream->capture = NULL;
    stream->context->n_blocking_captures -= is_blocking(stream);
    LIST_REMOVE(stream, capture_members);
}

static void capture_finish(void *object)
{
    struct capture *capture = object;
    struct graph *graph = graph_find(capture->graph);

    while (!LIST_EMPTY(&capture->members))
        leave(LIST_FIRST(&capture->members));
    if (graph && capture->owns_graph)
        object_free(&graph->object);
    free(capture->followed);
}

static const struct object_type capture_type = {sizeof(struct capture), capture_finish};

void capture_abandon(struct stream *stream)
{
    struct capture *capture = stream->capture;

    if (capture && capture->origin == stream)
        object_free(&capture->object);
    else if (capture)
        leave(stream);
}

/* Refusing */

static CUresult invalidate(struct capture *capture, CUresult why)
{
    capture->invalidated = true;
    return why;
}

static bool has_member_in(const struct capture *capture, const struct context *context,
                          bool only_blocking)
{
    const struct stream *stream;

    LIST_FOREACH(stream, &capture->members, capture_members)
        if (stream->context == context && (!only_blocking || is_blocking(stream)))
            return true;
    return false;
}

CUresult capture_refuse(struct stream *stream)
{
    if (stream->capture && stream->capture->invalidated)
        return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
    if (stream->capture)
        return invalidate(stream->capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    for (struct capture *capture = first_capture(); capture; capture = next_capture(capture))
        capture->invalidated |= has_member_in(capture, stream->context, true);
    return CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
}

CUresult capture_refuse_point(struct capture_point point)
{
    struct capture *capture = object_find(&capture_type, point.capture);

    return capture ? invalidate(capture, CUDA_ERROR_CAPTURED_EVENT) : CUDA_ERROR_INVALID_VALUE;
}

static bool forbids_unsafe_calls(const struct capture *capture)
{
    if (thread_mode == CU_STREAM_CAPTURE_MODE_RELAXED)
        return false;
    if (pthread_equal(capture->thread, pthread_self()))
        return capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED;
    return thread_mode == CU_STREAM_CAPTURE_MODE_GLOBAL &&
           capture->mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
}

CUresult capture_check_unsafe_call(void)
{
    CUresult result = CUDA_SUCCESS;

    for (struct capture *capture = first_capture(); capture; capture = next_capture(capture))
        if (forbids_unsafe_calls(capture))
            result = invalidate(capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    return result;
}

CUresult capture_begin_unsafe_call(struct context **context)
{
    CUresult result = context_current(context);

    return result ? result : capture_check_unsafe_call();
}

CUresult capture_check_context(const struct context *context)
{
    CUresult result = CUDA_SUCCESS;

    for (struct capture *capture = first_capture(); capture; capture = next_capture(capture))
        if (has_member_in(capture, context, false))
            result = invalidate(capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    return result;
}

/* Recording */

static bool can_record(const struct stream *stream)
{
    return stream->capture && !stream->capture->invalidated;
}

static void follow(struct capture *capture, size_t step)
{
    capture->n_followed += !capture->followed[step];
    capture->followed[step] = true;
}

/* Gives the stream a new step, after its last one and after `other`. */
static CUresult advance(struct stream *stream, size_t other)
{
    struct capture *capture = stream->capture;

    if (capture->n_steps >= capture->room) {
        size_t room = 2 * capture->n_steps;
        bool *followed = realloc(capture->followed, room);

        if (!followed)
            return invalidate(capture, CUDA_ERROR_OUT_OF_MEMORY);
        memset(followed + capture->room, false, room - capture->room);
        capture->followed = followed;
        capture->room = room;
    }
    follow(capture, stream->capture_step);
    follow(capture, other);
    stream->capture_step = capture->n_steps++;
    return CUDA_SUCCESS;
}

CUresult capture_record(struct stream *stream, const struct operation *operation)
{
    struct graph *graph = can_record(stream) ? graph_find(stream->capture->graph) : NULL;

    if (!graph)
        return capture_refuse(stream);

    CUresult result = graph_append(graph, operation, NULL);

    return result ? invalidate(stream->capture, result) : advance(stream, stream->capture_step);
}

CUresult capture_mark(struct stream *stream, struct capture_point *point)
{
    if (!can_record(stream))
        return capture_refuse(stream);
    *point = (struct capture_point){stream->capture->object.handle, stream->capture_step};
    return CUDA_SUCCESS;
}

CUresult capture_follow(struct stream *stream, struct capture_point point)
{
    struct capture *capture = object_find(&capture_type, point.capture);

    if (capture_applies(stream) && !can_record(stream))
        return capture_refuse(stream);
    if (!capture)
        return stream->capture ? invalidate(stream->capture, CUDA_ERROR_STREAM_CAPTURE_ISOLATION)
                               : CUDA_ERROR_INVALID_VALUE;
    if (stream == stream->context->legacy_stream)
        return invalidate(capture, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
    if (!stream->capture) {
        join(stream, capture, point.step);
        return CUDA_SUCCESS;
    }
    if (stream->capture != capture)
        return invalidate(stream->capture, invalidate(capture, CUDA_ERROR_STREAM_CAPTURE_MERGE));
    return point.step == stream->capture_step ? CUDA_SUCCESS : advance(stream, point.step);
}

/* Beginning and ending */

/* A NULL graph asks for a new one. */
static CUresult begin(CUstream handle, struct graph *graph, CUstreamCaptureMode mode)
{
    struct stream *stream;
    CUresult result = mode <= CU_STREAM_CAPTURE_MODE_RELAXED ? stream_find(handle, &stream)
                                                             : CUDA_ERROR_INVALID_VALUE;

    if (result)
        return result;
    if (stream == stream->context->legacy_stream)
        return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    if (stream->capture)
        return CUDA_ERROR_ILLEGAL_STATE;

    struct capture *capture = object_new(&capture_type, &captures);
    if (!capture)
        return CUDA_ERROR_OUT_OF_MEMORY;
    capture->owns_graph = !graph;
    if (!graph && !(graph = graph_new())) {
        object_free(&capture->object);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    capture->origin = stream;
    capture->graph = graph->object.handle;
    capture->mode = mode;
    capture->thread = pthread_self();
    capture->n_steps = 1;
    join(stream, capture, 0);
    return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture_v2(CUstream stream, CUstreamCaptureMode mode)
{
    DRIVER_ENTER();
    return begin(stream, NULL, mode);
}

CUresult cuStreamBeginCaptureToGraph(CUstream stream, CUgraph handle, const CUgraphNode *after,
                                     const CUgraphEdgeData *edges, size_t n_after,
                                     CUstreamCaptureMode mode)
{
    DRIVER_ENTER();
    struct graph *graph = graph_find(handle);

    (void)edges;
    if (!graph || !graph_has_nodes(graph, after, n_after))
        return CUDA_ERROR_INVALID_VALUE;
    return begin(stream, graph, mode);
}

CUresult cuStreamEndCapture(CUstream handle, CUgraph *graph)
{
    DRIVER_ENTER();
    struct stream *stream;
    CUresult result = stream_find(handle, &stream);

    if (result)
        return result;

    struct capture *capture = stream->capture;

    if (!capture)
        return CUDA_ERROR_ILLEGAL_STATE;
    if (capture->origin != stream)
        return invalidate(capture, CUDA_ERROR_STREAM_CAPTURE_UNMATCHED);
    if (capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED &&
        !pthread_equal(capture->thread, pthread_self()))
        return invalidate(capture, CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD);

    if (capture->invalidated)
        result = CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
    else if (!(result = advance(stream, stream->capture_step)) &&
             capture->n_followed + 1 < capture->n_steps)
        result = CUDA_ERROR_STREAM_CAPTURE_UNJOINED;
    if (graph)
        *graph = result ? NULL : capture->graph;
    if (graph && !result)
        capture->owns_graph = false;
    object_free(&capture->object);
    return result;
}

CUresult cuStreamIsCapturing(CUstream handle, CUstreamCaptureStatus *status)
{
    DRIVER_ENTER();
    struct stream *stream;
    CUresult result = status ? stream_find(handle, &stream) : CUDA_ERROR_INVALID_VALUE;

    if (result)
        return result;
    if (!capture_applies(stream))
        *status = CU_STREAM_CAPTURE_STATUS_NONE;
    else if (!stream->capture)
        return CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
    else if (stream->capture->invalidated)
        *status = CU_STREAM_CAPTURE_STATUS_INVALIDATED;
    else
        *status = CU_STREAM_CAPTURE_STATUS_ACTIVE;
    return CUDA_SUCCESS;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode)
{
    DRIVER_ENTER();
    CUstreamCaptureMode previous = thread_mode;

    if (!mode || *mode > CU_STREAM_CAPTURE_MODE_RELAXED)
        return CUDA_ERROR_INVALID_VALUE;
    thread_mode = *mode;
    *mode = previous;
    return CUDA_SUCCESS;
}
