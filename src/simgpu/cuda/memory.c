/* The entry points for linear memory, and those that take an address of any kind. */
#include <sys/param.h>

#include "simgpu/cuda/capture.h"
#include "simgpu/cuda/graph_memory.h"
#include "simgpu/cuda/heap.h"
#include "simgpu/cuda/managed.h"
#include "simgpu/cuda/pool.h"

#define PITCH_ALIGNMENT 512

CUresult cuMemGetInfo_v2(size_t *free_bytes, size_t *total_bytes)
{
    DRIVER_ENTER();
    struct context *context;
    CUresult result = context_current(&context);

    if (result)
        return result;
    if (free_bytes)
        *free_bytes = vram_free_mib(&driver.machine, context->device->card) * MIB;
    if (total_bytes)
        *total_bytes = device_total_bytes(context->device);
    return CUDA_SUCCESS;
}

CUresult cuMemAlloc_v2(CUdeviceptr *address, size_t bytes)
{
    DRIVER_ENTER();
    struct context *context;
    CUresult result = capture_begin_unsafe_call(&context);

    if (result)
        return result;
    if (!address || !bytes)
        return CUDA_ERROR_INVALID_VALUE;

    const struct allocation *allocation = heap_allocate(context, bytes);
    if (!allocation)
        return CUDA_ERROR_OUT_OF_MEMORY;
    *address = allocation->start;
    return CUDA_SUCCESS;
}

CUresult cuMemAllocPitch_v2(CUdeviceptr *address, size_t *pitch, size_t width_bytes, size_t height,
                            unsigned int element_bytes)
{
    if (!driver.ready)
        return CUDA_ERROR_NOT_INITIALIZED;
    if (!pitch || width_bytes > INT32_MAX ||
        (element_bytes != 4 && element_bytes != 8 && element_bytes != 16))
        return CUDA_ERROR_INVALID_VALUE;

    size_t row_bytes = roundup(width_bytes, PITCH_ALIGNMENT), bytes;

    if (__builtin_mul_overflow(row_bytes, height, &bytes))
        bytes = SIZE_MAX;

    CUresult result = cuMemAlloc_v2(address, bytes);

    if (!result)
        *pitch = row_bytes;
    return result;
}

/* `after` is work that may still be using the memory. */
static CUresult release(struct allocation *allocation, CUdeviceptr address, struct work *after)
{
    if (!allocation || allocation->start != address)
        return CUDA_ERROR_INVALID_VALUE;
    switch (allocation->kind) {
    case ALLOCATION_LINEAR:
        heap_free(allocation);
        return CUDA_SUCCESS;
    case ALLOCATION_MANAGED:
        managed_free(allocation);
        return CUDA_SUCCESS;
    case ALLOCATION_POOLED:
        pool_free(allocation, after);
        return CUDA_SUCCESS;
    case ALLOCATION_GRAPH:
        graph_memory_free(graph_memory_at(address));
        return CUDA_SUCCESS;
    default:
        return CUDA_ERROR_INVALID_VALUE;
    }
}

/* The address names its context, so none need be current. */
CUresult cuMemFree_v2(CUdeviceptr address)
{
    DRIVER_ENTER();
    CUresult result = capture_check_unsafe_call();

    if (result || !address)
        return result;

    struct allocation *allocation = allocation_find(address);

    /* A kernel that is under way could be using it. */
    if (allocation && allocation->context && !work_is_done(allocation->context->last_work)) {
        work_wait(allocation->context->last_work);
        allocation = allocation_find(address);
    }
    return release(allocation, address, NULL);
}

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream handle)
{
    DRIVER_ENTER();
    struct stream *stream;
    CUresult result = stream_find(handle, &stream);

    if (result || !address)
        return result;
    if (capture_applies(stream)) {
        struct operation operation = {CU_GRAPH_NODE_TYPE_MEM_FREE,
                                      .memory = graph_memory_at(address)};

        return operation.memory ? capture_record(stream, &operation) : CUDA_ERROR_INVALID_VALUE;
    }

    struct allocation *allocation = allocation_find(address);

    if (allocation && allocation->kind == ALLOCATION_MANAGED)
        return CUDA_ERROR_NOT_SUPPORTED;
    return release(allocation, address, stream_frontier(stream));
}

CUresult cuMemGetAddressRange_v2(CUdeviceptr *base, size_t *bytes, CUdeviceptr address)
{
    DRIVER_ENTER();
    struct context *context;
    CUresult result = context_current(&context);

    if (result)
        return result;

    const struct allocation *allocation = allocation_find(address);
    if (!allocation)
        return CUDA_ERROR_NOT_FOUND;
    if (base)
        *base = allocation->start;
    if (bytes)
        *bytes = allocation->bytes;
    return CUDA_SUCCESS;
}

CUresult cuPointerGetAttribute(void *value, CUpointer_attribute attribute, CUdeviceptr address)
{
    DRIVER_ENTER();
    const struct allocation *allocation = allocation_find(address);

    if (!value || !allocation)
        return CUDA_ERROR_INVALID_VALUE;
    switch (attribute) {
    case CU_POINTER_ATTRIBUTE_CONTEXT:
        *(CUcontext *)value = allocation->context ? allocation->context->object.handle : NULL;
        return CUDA_SUCCESS;
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
        *(unsigned *)value = allocation->device ? CU_MEMORYTYPE_DEVICE : CU_MEMORYTYPE_HOST;
        return CUDA_SUCCESS;
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
        *(CUdeviceptr *)value = address;
        return CUDA_SUCCESS;
    case CU_POINTER_ATTRIBUTE_IS_MANAGED:
        *(unsigned *)value = allocation->kind == ALLOCATION_MANAGED;
        return CUDA_SUCCESS;
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
        *(int *)value = allocation->device ? allocation->device->ordinal : CU_DEVICE_CPU;
        return CUDA_SUCCESS;
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
        *(CUdeviceptr *)value = allocation->start;
        return CUDA_SUCCESS;
    case CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE:
        *(CUmemoryPool *)value = pool_handle_of(allocation);
        return CUDA_SUCCESS;
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
        *(size_t *)value = allocation->bytes;
        return CUDA_SUCCESS;
    default:
        return CUDA_ERROR_INVALID_VALUE;
    }
}
