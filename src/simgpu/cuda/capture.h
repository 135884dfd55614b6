/* Stream capture: work is added to a graph instead of being run. A call that cannot be captured is
 * refused, and invalidates the captures that it conflicts with. */
#pragma once

#include "simgpu/cuda/graph.h"
#include "simgpu/cuda/stream.h"

/* Where in a capture an event was recorded. */
struct capture_point {
    void *capture; /* a handle, since events outlive captures; NULL outside any */
    size_t step;
};

/* Whether the stream is capturing, or is the legacy stream and would wait for one that is. */
static inline bool capture_applies(const struct stream *stream)
{
    return stream->capture ||
           (stream->context->n_blocking_captures && stream == stream->context->legacy_stream);
}

/* For a stream to which capture applies. */
CUresult capture_record(struct stream *stream, const struct operation *operation);
CUresult capture_mark(struct stream *stream, struct capture_point *point);
CUresult capture_refuse(struct stream *stream);

/* Makes a stream wait for a point, which draws it into that capture. */
CUresult capture_follow(struct stream *stream, struct capture_point point);

/* For a call that asks whether a point was reached. */
CUresult capture_refuse_point(struct capture_point point);

/* For a call that a replay would miss, such as cuMemAlloc. The modes say whether it may go on. */
CUresult capture_check_unsafe_call(void);

/* The same for one that needs the current context. */
CUresult capture_begin_unsafe_call(struct context **context);

/* For a call that waits for all of a context's streams. */
CUresult capture_check_context(const struct context *context);

/* For any stream that is being destroyed. */
void capture_abandon(struct stream *stream);
