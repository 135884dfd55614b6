/* cuMemCreate. Its memory belongs to no context, and lives while a handle or a mapping does.
 *
 * The lock is never held across the driver's calls, since an unmap may wait for the device. */

#include "preload/virtual.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>

#include "preload/allocations.h"
#include "preload/device.h"
#include "preload/gate.h"
#include "preload/symbols.h"

struct physical {
    CUmemGenericAllocationHandle handle;
    struct charge charge;
    size_t n_handles;
    size_t n_mappings;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct table handles;
static struct table mappings; /* by address, with their lengths; also of memory that is not ours */

static void after_fork_in_child(void)
{
    lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    handles = mappings = (struct table){0};
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, after_fork_in_child);
}

/* A handle may be 0, which a key may not. */
static struct record *find_handle(CUmemGenericAllocationHandle handle)
{
    return table_find(&handles, ~handle);
}

static struct physical *find_physical(CUmemGenericAllocationHandle handle)
{
    struct record *record = find_handle(handle);

    return record ? record->physical : NULL;
}

static void refund_if_unused(struct physical *physical)
{
    if (!physical || physical->n_handles || physical->n_mappings)
        return;
    /* The driver may have given the handle to another thread already. */
    if (find_physical(physical->handle) == physical)
        table_remove(&handles, find_handle(physical->handle));
    charge_refund(&physical->charge);
    free(physical);
}

static bool remember(CUmemGenericAllocationHandle handle, struct charge charge)
{
    struct physical *physical = malloc(sizeof(*physical));

    if (!physical)
        return false;
    *physical = (struct physical){.handle = handle, .charge = charge, .n_handles = 1};
    pthread_mutex_lock(&lock);

    struct record *dying = find_handle(handle);
    bool has_room = dying || table_make_room(&handles);

    if (dying)
        dying->physical = physical;
    else if (has_room)
        table_insert(&handles, &(struct record){.key = ~handle, .physical = physical});
    pthread_mutex_unlock(&lock);
    if (!has_room)
        free(physical);
    return has_room;
}

static CUresult create_counted(struct claim *claim, int gpu, CUmemGenericAllocationHandle *handle,
                               size_t bytes, const CUmemAllocationProp *properties, uint64_t flags)
{
    struct charge charge;

    if (!charge_reserve(claim, &charge, gpu, bytes))
        return CUDA_ERROR_OUT_OF_MEMORY;

    CUresult result = DRIVER(cuMemCreate)(handle, bytes, properties, flags);

    if (result == CUDA_SUCCESS &&
        !(charge_settle(claim, &charge, bytes) && remember(*handle, charge))) {
        DRIVER(cuMemRelease)(*handle);
        claim->state = CLAIM_HOPELESS;
        result = CUDA_ERROR_OUT_OF_MEMORY;
    }
    if (result != CUDA_SUCCESS)
        charge_refund(&charge);
    return result;
}

/* This alone takes memory without a context. */
static CUresult create(struct claim *claim, int gpu, CUmemGenericAllocationHandle *handle,
                       size_t bytes, const CUmemAllocationProp *properties, uint64_t flags)
{
    int gate = gate_enter();
    CUresult result = create_counted(claim, gpu, handle, bytes, properties, flags);

    gate_leave(gate);
    return result;
}

CUDA_HOOK(cuMemCreate,
          (CUmemGenericAllocationHandle * handle, size_t bytes,
           const CUmemAllocationProp *properties, unsigned long long flags),
          (handle, bytes, properties, flags))
{
    int gpu = properties ? device_gpu_for_memory(device_at(&properties->location)) : -EINVAL;

    if (gpu == -EINVAL) /* the host, or a mistake that the driver will report */
        return DRIVER(cuMemCreate)(handle, bytes, properties, flags);
    return WITH_CLAIM(claim, create(claim, gpu, handle, bytes, properties, flags));
}

struct physical *virtual_hold(CUmemGenericAllocationHandle handle)
{
    pthread_mutex_lock(&lock);

    struct physical *physical = find_physical(handle);

    if (physical)
        physical->n_mappings++;
    pthread_mutex_unlock(&lock);
    return physical;
}

static void drop(struct physical *physical, bool handle_too)
{
    if (!physical)
        return;
    pthread_mutex_lock(&lock);
    if (handle_too && physical->n_handles)
        physical->n_handles--;
    physical->n_mappings--;
    refund_if_unused(physical);
    pthread_mutex_unlock(&lock);
}

void virtual_drop(struct physical *physical)
{
    drop(physical, false);
}

CUDA_HOOK(cuMemRelease, (CUmemGenericAllocationHandle handle), (handle))
{
    /* Found first: afterwards the handle may be another thread's. */
    struct physical *physical = virtual_hold(handle);
    CUresult result = DRIVER(cuMemRelease)(handle);

    drop(physical, result == CUDA_SUCCESS);
    return result;
}

static CUresult count_handle(CUresult result, const CUmemGenericAllocationHandle *handle)
{
    if (result != CUDA_SUCCESS)
        return result;
    pthread_mutex_lock(&lock);

    struct physical *physical = find_physical(*handle);

    if (physical)
        physical->n_handles++;
    pthread_mutex_unlock(&lock);
    return result;
}

CUDA_HOOK(cuMemRetainAllocationHandle, (CUmemGenericAllocationHandle * handle, void *address),
          (handle, address))
{
    return count_handle(DRIVER(cuMemRetainAllocationHandle)(handle, address), handle);
}

/* Imported memory is its maker's to pay for, but a process may get its own handle back. */
CUDA_HOOK(cuMemImportFromShareableHandle,
          (CUmemGenericAllocationHandle * handle, void *shareable, CUmemAllocationHandleType type),
          (handle, shareable, type))
{
    return count_handle(DRIVER(cuMemImportFromShareableHandle)(handle, shareable, type), handle);
}

/* Returns the mapping's length. */
static uint64_t forget_mapping(struct record *mapping)
{
    struct physical *physical = mapping->physical;
    uint64_t length = mapping->length;

    table_remove(&mappings, mapping);
    if (physical)
        physical->n_mappings--;
    refund_if_unused(physical);
    return length;
}

CUDA_HOOK(cuMemMap,
          (CUdeviceptr address, size_t bytes, size_t offset, CUmemGenericAllocationHandle handle,
           unsigned long long flags),
          (address, bytes, offset, handle, flags))
{
    /* Page tables take memory too. */
    CUresult result = WITH_CLAIM(claim, DRIVER(cuMemMap)(address, bytes, offset, handle, flags));

    if (result != CUDA_SUCCESS)
        return result;
    pthread_mutex_lock(&lock);

    struct physical *physical = find_physical(handle);
    struct record *stale = table_find(&mappings, address);

    /* If the mapping cannot be recorded, the memory simply stays charged. */
    if (physical)
        physical->n_mappings++;
    if (stale)
        forget_mapping(stale);
    if (table_make_room(&mappings))
        table_insert(&mappings,
                     &(struct record){.key = address, .physical = physical, .length = bytes});
    pthread_mutex_unlock(&lock);
    return result;
}

static struct record *first_mapping_in(uint64_t start, uint64_t end)
{
    struct record *first = table_find(&mappings, start);

    if (first)
        return first;
    for (size_t i = 0; i < mappings.capacity; i++) {
        struct record *mapping = &mappings.records[i];

        if (mapping->key > start && mapping->key < (first ? first->key : end))
            first = mapping;
    }
    return first;
}

/* One call may end many mappings. */
CUDA_HOOK(cuMemUnmap, (CUdeviceptr address, size_t bytes), (address, bytes))
{
    CUresult result = DRIVER(cuMemUnmap)(address, bytes);
    uint64_t end = address + bytes;

    if (result != CUDA_SUCCESS)
        return result;
    pthread_mutex_lock(&lock);
    for (struct record *mapping; address < end && (mapping = first_mapping_in(address, end));) {
        address = mapping->key;
        address += forget_mapping(mapping);
    }
    pthread_mutex_unlock(&lock);
    return result;
}
