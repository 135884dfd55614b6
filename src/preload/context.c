/* Contexts. Each takes memory of its own, and its end frees all that was allocated in it. */

#include "preload/context.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>

#include "abi/ledger.h"
#include "preload/allocations.h"
#include "preload/backing.h"
#include "preload/cache.h"
#include "preload/device.h"
#include "preload/gate.h"
#include "preload/lease.h"
#include "preload/symbols.h"

/* Held across the driver's call, so that a handle is not reused before its charges are refunded.
 * Recursive, because profilers call the driver from callbacks inside it. */
static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static struct table contexts;
static CUcontext primaries[DEVICE_MAX_ORDINALS]; /* those that are charged */

/* The newest live context of each GPU, and usually its only one. Read without the lock. */
static _Atomic CUcontext newest[LEDGER_MAX_GPUS];

static unsigned retains[DEVICE_MAX_ORDINALS]; /* of those, by the program */
static atomic_bool has_green;

_Atomic CUcontext context_only;

static void after_fork_in_child(void)
{
    lock = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
    contexts = (struct table){0};
    memset(primaries, 0, sizeof(primaries));
    memset(newest, 0, sizeof(newest));
    memset(retains, 0, sizeof(retains));
    context_only = NULL;
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, after_fork_in_child);
}

static CUcontext charged_primary(CUdevice device)
{
    return device >= 0 && device < DEVICE_MAX_ORDINALS ? primaries[device] : NULL;
}

void context_expect_green(void)
{
    has_green = true;
}

/* A green context only borrows the primary one, whose end is the one that frees memory. */
static CUcontext owner_of(CUcontext context, CUdevice device)
{
    pthread_mutex_lock(&lock);
    if (!table_find(&contexts, (uintptr_t)context) && charged_primary(device))
        context = primaries[device];
    pthread_mutex_unlock(&lock);
    return context;
}

CUresult context_current(CUcontext *context, int *gpu)
{
    CUresult result = DRIVER(cuCtxGetCurrent)(context);
    CUdevice device;

    if (result != CUDA_SUCCESS)
        return result;
    for (int i = 0; *context && i < LEDGER_MAX_GPUS; i++) {
        if (newest[i] == *context) {
            *gpu = i;
            return CUDA_SUCCESS;
        }
    }
    result = DRIVER(cuCtxGetDevice)(&device);
    if (result != CUDA_SUCCESS)
        return result;
    *gpu = device_gpu(device);
    if (has_green)
        *context = owner_of(*context, device);
    return result;
}

static void note_count(void)
{
    context_only = contexts.count == 1 && ledger_count_gpus() == 1 ? newest[0] : NULL;
}

static void refund_contents(CUcontext context)
{
    allocations_refund_context(context);
    backing_end_context(context);
    cache_refresh();
}

static void refund(CUcontext context)
{
    for (int gpu = 0; gpu < LEDGER_MAX_GPUS; gpu++)
        if (newest[gpu] == context)
            newest[gpu] = NULL;
    refund_contents(context);
    table_refund_context(&contexts, context);
    note_count();
}

/* Creation */

struct creation {
    struct claim *claim;
    struct charge charge;
    uint64_t bytes;
    int gate;
};

/* Takes the lock, whatever the result. finish_creation releases it. */
static CUresult begin_creation(struct creation *creation, CUdevice device)
{
    creation->gate = gate_enter();
    pthread_mutex_lock(&lock);

    CUresult result = device_context_bytes(device, &creation->bytes);

    if (result != CUDA_SUCCESS)
        return result;

    int gpu = device_gpu_for_memory(device);

    if (!table_make_room(&contexts))
        gpu = -ENOMEM;
    if (!charge_reserve(creation->claim, &creation->charge, gpu, creation->bytes))
        return CUDA_ERROR_OUT_OF_MEMORY;
    return CUDA_SUCCESS;
}

static CUresult finish_creation(struct creation *creation, CUresult result,
                                const CUcontext *context)
{
    if (result == CUDA_SUCCESS) {
        /* No cap refuses what was reserved. */
        charge_settle(creation->claim, &creation->charge, creation->bytes);
        /* A handle that is still on record belonged to a context that ended unseen. */
        if (table_find(&contexts, (uintptr_t)*context))
            refund(*context);
        table_insert(&contexts, &(struct record){.key = (uintptr_t)*context,
                                                 .context = *context,
                                                 .charge = creation->charge});
        newest[creation->charge.gpu] = *context;
        note_count();
    } else {
        charge_refund(&creation->charge);
    }
    pthread_mutex_unlock(&lock);
    gate_leave(creation->gate);
    return result;
}

/* One attempt at `call`, which stores a new context of `device` in `*context`. */
#define CREATE(claim, context, device, call)                                              \
    ({                                                                                    \
        struct creation creation = {claim};                                               \
        finish_creation(&creation, begin_creation(&creation, device) ?: (call), context); \
    })

CUDA_HOOK(cuCtxCreate, (CUcontext * context, unsigned int flags, CUdevice device),
          (context, flags, device))
{
    return WITH_CLAIM(claim,
                      CREATE(claim, context, device, DRIVER(cuCtxCreate)(context, flags, device)));
}

CUDA_HOOK(cuCtxCreate_v2, (CUcontext * context, unsigned int flags, CUdevice device),
          (context, flags, device))
{
    return WITH_CLAIM(
        claim, CREATE(claim, context, device, DRIVER(cuCtxCreate_v2)(context, flags, device)));
}

CUDA_HOOK(cuCtxCreate_v3,
          (CUcontext * context, CUexecAffinityParam *params, int n_params, unsigned int flags,
           CUdevice device),
          (context, params, n_params, flags, device))
{
    return WITH_CLAIM(claim,
                      CREATE(claim, context, device,
                             DRIVER(cuCtxCreate_v3)(context, params, n_params, flags, device)));
}

CUDA_HOOK(cuCtxCreate_v4,
          (CUcontext * context, CUctxCreateParams *params, unsigned int flags, CUdevice device),
          (context, params, flags, device))
{
    return WITH_CLAIM(claim, CREATE(claim, context, device,
                                    DRIVER(cuCtxCreate_v4)(context, params, flags, device)));
}

/* Destruction */

static CUresult destroy(CUresult (*call)(CUcontext), CUcontext context)
{
    pthread_mutex_lock(&lock);
    lease_forget_contexts();

    CUresult result = call(context);

    if (result == CUDA_SUCCESS && context)
        refund(context);
    pthread_mutex_unlock(&lock);
    return result;
}

CUDA_HOOK(cuCtxDestroy, (CUcontext context), (context))
{
    return destroy(DRIVER(cuCtxDestroy), context);
}

CUDA_HOOK(cuCtxDestroy_v2, (CUcontext context), (context))
{
    return destroy(DRIVER(cuCtxDestroy_v2), context);
}

/* PyCUDA ends contexts this way. The context is current, and stays so unless this was its end. */
CUDA_HOOK(cuCtxDetach, (CUcontext context), (context))
{
    CUcontext current;

    pthread_mutex_lock(&lock);
    lease_forget_contexts();

    CUresult result = DRIVER(cuCtxDetach)(context);

    if (result == CUDA_SUCCESS && context && DRIVER(cuCtxGetCurrent)(&current) == CUDA_SUCCESS &&
        current != context)
        refund(context);
    pthread_mutex_unlock(&lock);
    return result;
}

/* Primary contexts. The driver is asked whether one is alive, since green contexts retain it too.
 */

static void refund_primary_if_gone(CUdevice device)
{
    unsigned int flags;
    int active;

    if (charged_primary(device) &&
        DRIVER(cuDevicePrimaryCtxGetState)(device, &flags, &active) == CUDA_SUCCESS && !active) {
        refund(primaries[device]);
        primaries[device] = NULL;
    }
}

void context_refund_ended_primaries(void)
{
    pthread_mutex_lock(&lock);
    for (CUdevice device = 0; device < DEVICE_MAX_ORDINALS; device++)
        refund_primary_if_gone(device);
    pthread_mutex_unlock(&lock);
}

static CUresult retain_primary(struct claim *claim, CUcontext *context, CUdevice device)
{
    CUresult result;

    pthread_mutex_lock(&lock);
    refund_primary_if_gone(device);
    if (charged_primary(device)) {
        result = DRIVER(cuDevicePrimaryCtxRetain)(context, device);
    } else {
        result = CREATE(claim, context, device, DRIVER(cuDevicePrimaryCtxRetain)(context, device));
        if (result == CUDA_SUCCESS)
            primaries[device] = *context;
    }
    if (result == CUDA_SUCCESS)
        retains[device]++;
    pthread_mutex_unlock(&lock);
    return result;
}

CUDA_HOOK(cuDevicePrimaryCtxRetain, (CUcontext * context, CUdevice device), (context, device))
{
    return WITH_CLAIM(claim, retain_primary(claim, context, device));
}

static CUresult release_primary(CUresult (*call)(CUdevice), CUdevice device)
{
    pthread_mutex_lock(&lock);
    if (device >= 0 && device < DEVICE_MAX_ORDINALS && retains[device])
        retains[device]--;
    /* Only the last release ends it, and its queued work is to be paid for until then. */
    if (charged_primary(device) && !retains[device])
        lease_forget_contexts();

    CUresult result = call(device);

    refund_primary_if_gone(device);
    pthread_mutex_unlock(&lock);
    return result;
}

static CUresult reset_primary(CUresult (*call)(CUdevice), CUdevice device)
{
    pthread_mutex_lock(&lock);
    lease_forget_contexts();

    CUresult result = call(device);

    if (result == CUDA_SUCCESS && charged_primary(device))
        refund_contents(primaries[device]);
    refund_primary_if_gone(device);
    pthread_mutex_unlock(&lock);
    return result;
}

CUDA_HOOK(cuDevicePrimaryCtxRelease, (CUdevice device), (device))
{
    return release_primary(DRIVER(cuDevicePrimaryCtxRelease), device);
}

CUDA_HOOK(cuDevicePrimaryCtxRelease_v2, (CUdevice device), (device))
{
    return release_primary(DRIVER(cuDevicePrimaryCtxRelease_v2), device);
}

CUDA_HOOK(cuDevicePrimaryCtxReset, (CUdevice device), (device))
{
    return reset_primary(DRIVER(cuDevicePrimaryCtxReset), device);
}

CUDA_HOOK(cuDevicePrimaryCtxReset_v2, (CUdevice device), (device))
{
    return reset_primary(DRIVER(cuDevicePrimaryCtxReset_v2), device);
}
