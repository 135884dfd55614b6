#include "warden/driver.h"

#include <dlfcn.h>
#include <stdio.h>

#define MAX_PROCESSES 65536
#define NVML_LIBRARY "libnvidia-ml.so.1"

/* Drivers before r510 do not say what they keep for themselves. */
#define ASSUMED_RESERVE_MIB 512

int driver_load(struct driver *driver, struct error *err)
{
    void *library = dlopen(NVML_LIBRARY, RTLD_NOW | RTLD_LOCAL);
    const char *missing = NULL;

    if (!library) {
        const char *why = dlerror();

        if (text_after(why, NVML_LIBRARY ": cannot open shared object file"))
            return error_fail(err, ENOENT, "NVIDIA's driver is not installed");
        return error_fail(err, ELIBBAD, "%s", why);
    }
    driver->library = library;
#define LOAD(name) driver->name = (__typeof__(driver->name))dlsym(library, #name);
#define LOAD_REQUIRED(name) LOAD(name) missing = driver->name ? missing : #name;
    DRIVER_CALLS(LOAD_REQUIRED, LOAD)
    if (missing)
        return error_fail(err, ENOSYS, "NVIDIA's driver is too old: it lacks %s", missing);

    nvmlReturn_t status = driver->nvmlInit_v2();

    if (status != NVML_SUCCESS)
        return error_fail(err, ENODEV, "NVML does not start: %s", driver->nvmlErrorString(status));
    if (driver->nvmlSystemGetDriverVersion(driver->version, sizeof(driver->version)) !=
        NVML_SUCCESS)
        driver->version[0] = '\0';
    return 0;
}

static nvmlReturn_t ask_memory(const struct driver *driver, nvmlDevice_t device,
                               nvmlMemory_v2_t *memory)
{
    nvmlMemory_t old = {0};

    *memory = (nvmlMemory_v2_t){.version = nvmlMemory_v2};
    if (driver->nvmlDeviceGetMemoryInfo_v2 &&
        driver->nvmlDeviceGetMemoryInfo_v2(device, memory) == NVML_SUCCESS)
        return NVML_SUCCESS;

    nvmlReturn_t status = driver->nvmlDeviceGetMemoryInfo(device, &old);
    unsigned long long reserved = min_i64((int64_t)old.used, ASSUMED_RESERVE_MIB * MIB);

    *memory = (nvmlMemory_v2_t){
        .total = old.total, .reserved = reserved, .free = old.free, .used = old.used - reserved};
    return status;
}

static nvmlReturn_t read_memory(const struct driver *driver, nvmlDevice_t device, struct gpu *gpu)
{
    nvmlMemory_v2_t memory;
    nvmlReturn_t status = ask_memory(driver, device, &memory);

    gpu->total_mib = (int64_t)(memory.total / MIB);
    gpu->reserved_mib = gpu->total_mib - (int64_t)((memory.total - memory.reserved) / MIB);
    /* Of a card in MIG mode, only root may ask. */
    return gpu->mig && status == NVML_ERROR_NO_PERMISSION ? NVML_SUCCESS : status;
}

static void read_modes(const struct driver *driver, nvmlDevice_t device, struct gpu *gpu)
{
    nvmlEnableState_t display;
    nvmlComputeMode_t mode;
    unsigned mig, pending_mig;

    gpu->display = driver->nvmlDeviceGetDisplayActive(device, &display) == NVML_SUCCESS &&
                   display == NVML_FEATURE_ENABLED;
    gpu->mig = driver->nvmlDeviceGetMigMode &&
               driver->nvmlDeviceGetMigMode(device, &mig, &pending_mig) == NVML_SUCCESS &&
               mig == NVML_DEVICE_MIG_ENABLE;
    if (driver->nvmlDeviceGetComputeMode(device, &mode) != NVML_SUCCESS)
        return;
    gpu->exclusive = mode != NVML_COMPUTEMODE_DEFAULT;
    if (mode == NVML_COMPUTEMODE_PROHIBITED)
        snprintf(gpu->problem, sizeof(gpu->problem), "its compute mode is Prohibited");
}

/* It need not be the index. Under WSL there is none. */
static int read_minor(const struct driver *driver, nvmlDevice_t device)
{
    unsigned minor;
    bool known = driver->nvmlDeviceGetMinorNumber &&
                 driver->nvmlDeviceGetMinorNumber(device, &minor) == NVML_SUCCESS;

    return known ? (int)minor : -1;
}

static nvmlReturn_t read_gpu(const struct driver *driver, nvmlDevice_t device, struct gpu *gpu)
{
    nvmlReturn_t status = driver->nvmlDeviceGetUUID(device, gpu->uuid, sizeof(gpu->uuid));

    if (status == NVML_SUCCESS)
        status = driver->nvmlDeviceGetName(device, gpu->name, sizeof(gpu->name));
    read_modes(driver, device, gpu);
    return status == NVML_SUCCESS ? read_memory(driver, device, gpu) : status;
}

int driver_list_gpus(const struct driver *driver, struct found_gpu **ret_gpus, size_t *ret_count,
                     struct error *err)
{
    unsigned n_devices = 0;
    nvmlReturn_t status = driver->nvmlDeviceGetCount_v2(&n_devices);

    if (status != NVML_SUCCESS)
        return error_fail(err, EIO, "NVML cannot count the cards: %s",
                          driver->nvmlErrorString(status));

    struct found_gpu *gpus = xcalloc(n_devices, sizeof(*gpus));
    size_t count = 0;

    for (unsigned i = 0; i < n_devices; i++) {
        struct gpu *gpu = &gpus[count].gpu;
        nvmlDevice_t device = NULL;

        status = driver->nvmlDeviceGetHandleByIndex_v2(i, &device);
        /* CUDA leaves a card that is fenced off from us out of its numbering too. */
        if (status == NVML_ERROR_NO_PERMISSION)
            continue;
        gpus[count].device = device;
        gpu->index = (int)count++;
        gpu->utilization = UNSET;
        gpu->minor = status == NVML_SUCCESS ? read_minor(driver, device) : -1;
        if (status == NVML_SUCCESS)
            status = read_gpu(driver, device, gpu);
        if (status != NVML_SUCCESS)
            snprintf(gpu->problem, sizeof(gpu->problem), "NVML cannot read it (%s)",
                     driver->nvmlErrorString(status));
        gpu_derive(gpu);
    }
    *ret_gpus = gpus;
    *ret_count = count;
    return 0;
}

/* What NVML keeps from us is no fault of the card. */
static int check_status(const struct driver *driver, nvmlReturn_t status, struct error *err)
{
    if (status == NVML_SUCCESS || status == NVML_ERROR_NO_PERMISSION ||
        status == NVML_ERROR_NOT_SUPPORTED)
        return 0;
    return error_fail(err, EIO, "NVML cannot read it (%s)", driver->nvmlErrorString(status));
}

int driver_read_use(const struct driver *driver, nvmlDevice_t device, int64_t *ret_used_mib,
                    int64_t *ret_free_mib, struct error *err)
{
    nvmlMemory_v2_t memory;
    nvmlReturn_t status = ask_memory(driver, device, &memory);

    *ret_used_mib = (int64_t)(memory.used / MIB);
    *ret_free_mib = (int64_t)(memory.free / MIB);
    return check_status(driver, status, err);
}

struct process_list {
    struct gpu_process *items;
    size_t count;
};

/* A process that both computes and draws is in both of NVML's lists, with the same memory. */
static void add_process(struct process_list *list, unsigned pid, unsigned long long bytes,
                        bool compute)
{
    int64_t mib = bytes > QUANTITY_MAX_BYTES ? UNSET : (int64_t)(bytes + MIB - 1) / MIB;

    for (size_t i = 0; i < list->count && !compute; i++)
        if (list->items[i].pid == (pid_t)pid)
            return;
    list->items = xreallocarray(list->items, list->count + 1, sizeof(*list->items));
    list->items[list->count++] = (struct gpu_process){(pid_t)pid, mib, compute};
}

static nvmlReturn_t ask_processes(const struct driver *driver, nvmlDevice_t device, bool compute,
                                  unsigned room, struct process_list *list)
{
    __typeof__(nvmlDeviceGetComputeRunningProcesses_v3) *ask =
        compute ? driver->nvmlDeviceGetComputeRunningProcesses_v3
                : driver->nvmlDeviceGetGraphicsRunningProcesses_v3;
    __typeof__(nvmlDeviceGetComputeRunningProcesses) *ask_old =
        compute ? driver->nvmlDeviceGetComputeRunningProcesses
                : driver->nvmlDeviceGetGraphicsRunningProcesses;
    auto_free nvmlProcessInfo_t *records = xcalloc(room, sizeof(*records));
    nvmlProcessInfo_v1_t *old_records = (nvmlProcessInfo_v1_t *)records;
    nvmlReturn_t status = ask ? ask(device, &room, records) : ask_old(device, &room, old_records);

    for (unsigned i = 0; status == NVML_SUCCESS && i < room; i++)
        add_process(list, ask ? records[i].pid : old_records[i].pid,
                    ask ? records[i].usedGpuMemory : old_records[i].usedGpuMemory, compute);
    return status;
}

int driver_list_processes(const struct driver *driver, nvmlDevice_t device,
                          struct gpu_process **ret_processes, size_t *ret_count, struct error *err)
{
    struct process_list list = {0};
    int result = 0;

    for (int compute = 1; compute >= 0 && result == 0; compute--) {
        nvmlReturn_t status = NVML_ERROR_INSUFFICIENT_SIZE;

        for (unsigned room = 64; status == NVML_ERROR_INSUFFICIENT_SIZE && room <= MAX_PROCESSES;
             room *= 4)
            status = ask_processes(driver, device, compute, room, &list);
        result = check_status(driver, status, err);
    }
    *ret_processes = list.items;
    *ret_count = list.count;
    return result;
}

int64_t driver_read_load(const struct driver *driver, nvmlDevice_t device)
{
    nvmlUtilization_t load;
    bool known = driver->nvmlDeviceGetUtilizationRates &&
                 driver->nvmlDeviceGetUtilizationRates(device, &load) == NVML_SUCCESS;

    return known && load.gpu <= 100 ? (int64_t)load.gpu : UNSET;
}

static int compare_times(const void *a, const void *b)
{
    const nvmlProcessUtilizationSample_t *first = a, *second = b;

    return (first->timeStamp > second->timeStamp) - (first->timeStamp < second->timeStamp);
}

bool driver_list_loads(const struct driver *driver, nvmlDevice_t device, int64_t since_ms,
                       struct process_load **ret_loads, size_t *ret_count)
{
    auto_free nvmlProcessUtilizationSample_t *samples = NULL;
    nvmlReturn_t status = NVML_ERROR_INSUFFICIENT_SIZE;
    unsigned count = 0;

    if (!driver->nvmlDeviceGetProcessUtilization)
        return false;
    for (unsigned room = 256; status == NVML_ERROR_INSUFFICIENT_SIZE && room <= MAX_PROCESSES;
         room *= 4) {
        free(samples);
        samples = xcalloc(count = room, sizeof(*samples));
        status = driver->nvmlDeviceGetProcessUtilization(device, samples, &count, since_ms * 1000);
    }
    *ret_count = 0;
    if (status != NVML_SUCCESS)
        return status == NVML_ERROR_NOT_FOUND;
    qsort(samples, count, sizeof(*samples), compare_times);
    *ret_loads = xcalloc(count, sizeof(**ret_loads));
    for (unsigned i = 0; i < count; i++)
        if (samples[i].pid && samples[i].smUtil <= 100)
            (*ret_loads)[(*ret_count)++] =
                (struct process_load){(pid_t)samples[i].pid, samples[i].smUtil};
    return true;
}
