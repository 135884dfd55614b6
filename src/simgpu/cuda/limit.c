/* A context's overhead covers its default limits. Whatever goes beyond them is taken from the card
 * as soon as it is set. */
#include <string.h>
#include <sys/param.h>

#include "simgpu/cuda/attribute.h"
#include "simgpu/cuda/capture.h"

#define N_LIMITS (CU_LIMIT_MALLOC_HEAP_SIZE + 1)
#define MAX_STACK_BYTES (512 << 10)
#define STACK_ALIGNMENT 16

static const uint64_t default_bytes[N_LIMITS] = {
    [CU_LIMIT_STACK_SIZE] = 1024,
    [CU_LIMIT_PRINTF_FIFO_SIZE] = MIB,
    [CU_LIMIT_MALLOC_HEAP_SIZE] = 8 * MIB,
};

struct limits {
    struct object object;
    struct context *context;
    uint64_t bytes[N_LIMITS];
    uint64_t held_mib[N_LIMITS];
};

static void limits_finish(void *object)
{
    struct limits *limits = object;

    for (int i = 0; i < N_LIMITS; i++)
        device_hold(limits->context->device, &limits->held_mib[i], 0);
    limits->context->limits = NULL;
}

static const struct object_type limits_type = {sizeof(struct limits), limits_finish};

static struct limits *limits_of(struct context *context)
{
    if (!context->limits && (context->limits = object_new(&limits_type, &context->objects))) {
        context->limits->context = context;
        memcpy(context->limits->bytes, default_bytes, sizeof(default_bytes));
    }
    return context->limits;
}

/* There is a stack for every thread that the card can run at once. */
static uint64_t excess_mib(const struct card *card, CUlimit limit, uint64_t bytes)
{
    uint64_t excess = bytes - MIN(bytes, default_bytes[limit]);

    if (limit == CU_LIMIT_STACK_SIZE)
        excess *= card->multiprocessors *
                  attribute_value(card, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR);
    return device_pages_mib(excess);
}

CUresult cuCtxSetLimit(CUlimit limit, size_t bytes)
{
    DRIVER_ENTER();
    struct context *context;
    CUresult result = capture_begin_unsafe_call(&context);

    if (result)
        return result;
    if (limit >= N_LIMITS)
        return CUDA_ERROR_UNSUPPORTED_LIMIT;
    if (limit == CU_LIMIT_STACK_SIZE && bytes > MAX_STACK_BYTES)
        return CUDA_ERROR_INVALID_VALUE;
    if (limit == CU_LIMIT_STACK_SIZE)
        bytes = roundup(bytes, STACK_ALIGNMENT);

    struct limits *limits = limits_of(context);
    uint64_t mib = excess_mib(context->device->card, limit, bytes);

    if (!limits || !device_hold(context->device, &limits->held_mib[limit], mib))
        return CUDA_ERROR_OUT_OF_MEMORY;
    limits->bytes[limit] = bytes;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetLimit(size_t *bytes, CUlimit limit)
{
    DRIVER_ENTER();
    struct context *context;
    CUresult result = bytes ? context_current(&context) : CUDA_ERROR_INVALID_VALUE;

    if (result)
        return result;
    if (limit >= N_LIMITS)
        return CUDA_ERROR_UNSUPPORTED_LIMIT;
    *bytes = context->limits ? context->limits->bytes[limit] : default_bytes[limit];
    return CUDA_SUCCESS;
}
