/* Managed memory. A real page moves to a card when a kernel touches it, and no kernel touches any
 * here, so an allocation starts out there as if one had. Pages that find no room stay on the host:
 * as on real hardware, a full card refuses neither an allocation nor a prefetch. */
#include "simgpu/cuda/managed.h"

#include <stdlib.h>

#include "simgpu/cuda/capture.h"
#include "simgpu/cuda/parcel.h"

#define PAGE_MIB (DEVICE_PAGE_BYTES / MIB)

struct managed {
    struct object object;
    struct parcel parcel;
    const struct device **homes; /* by page; NULL on the host */
};

static struct managed *managed_of(struct allocation *allocation)
{
    return CONTAINER_OF(allocation, struct managed, parcel.allocation);
}

static void migrate(struct managed *managed, uint64_t offset, uint64_t bytes,
                    const struct device *to)
{
    for (uint64_t page = offset / DEVICE_PAGE_BYTES; page * DEVICE_PAGE_BYTES < offset + bytes;
         page++) {
        const struct device **home = &managed->homes[page];

        if (*home == to)
            continue;
        if (to && !vram_take(&driver.machine, to->card, PAGE_MIB))
            return;
        if (*home)
            vram_give(&driver.machine, (*home)->card, PAGE_MIB);
        *home = to;
    }
}

static void managed_finish(void *object)
{
    struct managed *managed = object;

    if (managed->homes)
        migrate(managed, 0, managed->parcel.allocation.bytes, NULL);
    free(managed->homes);
    parcel_finish(&managed->parcel);
}

static const struct object_type managed_type = {sizeof(struct managed), managed_finish};

void managed_free(struct allocation *allocation)
{
    object_free(&managed_of(allocation)->object);
}

CUresult cuMemAllocManaged(CUdeviceptr *address, size_t bytes, unsigned int flags)
{
    DRIVER_ENTER();
    struct context *context;
    CUresult result = capture_begin_unsafe_call(&context);

    if (result)
        return result;
    if (!address || !bytes || (flags != CU_MEM_ATTACH_GLOBAL && flags != CU_MEM_ATTACH_HOST))
        return CUDA_ERROR_INVALID_VALUE;

    struct managed *managed = object_new(&managed_type, &context->objects);
    struct allocation wanted = {ALLOCATION_MANAGED, .context = context, .device = context->device,
                                .bytes = bytes};

    if (!managed)
        return CUDA_ERROR_OUT_OF_MEMORY;
    if (parcel_init(&managed->parcel, wanted, true))
        managed->homes = calloc(device_pages_mib(bytes) / PAGE_MIB, sizeof(*managed->homes));
    if (!managed->homes) {
        object_free(&managed->object);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    migrate(managed, 0, bytes, context->device);
    *address = managed->parcel.allocation.start;
    return CUDA_SUCCESS;
}

CUresult cuMemPrefetchAsync_v2(CUdeviceptr address, size_t bytes, CUmemLocation to,
                               unsigned int flags, CUstream handle)
{
    DRIVER_ENTER();
    struct allocation *allocation = allocation_find(address);
    const struct device *device;
    struct stream *stream;
    CUresult result = stream_find(handle, &stream);

    if (result)
        return result;
    if (capture_applies(stream))
        return capture_refuse(stream);
    if (!driver_locate(to, &device) && to.type != CU_MEM_LOCATION_TYPE_HOST_NUMA_CURRENT)
        return to.type == CU_MEM_LOCATION_TYPE_DEVICE ? CUDA_ERROR_INVALID_DEVICE
                                                      : CUDA_ERROR_INVALID_VALUE;
    if (flags || !allocation || allocation->kind != ALLOCATION_MANAGED || !bytes ||
        bytes > allocation->start + allocation->bytes - address)
        return CUDA_ERROR_INVALID_VALUE;
    migrate(managed_of(allocation), address - allocation->start, bytes, device);
    return CUDA_SUCCESS;
}

CUresult cuMemPrefetchAsync(CUdeviceptr address, size_t bytes, CUdevice to, CUstream stream)
{
    CUmemLocation location = {
        to == CU_DEVICE_CPU ? CU_MEM_LOCATION_TYPE_HOST : CU_MEM_LOCATION_TYPE_DEVICE, to};

    return cuMemPrefetchAsync_v2(address, bytes, location, 0, stream);
}
