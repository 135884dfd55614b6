/* NVML, loaded at run time. */
#pragma once

#include "abi/nvml.h"
#include "model/cluster.h"

/* Drivers from r450 have all the required calls. */
#define DRIVER_CALLS(REQUIRED, OPTIONAL)               \
    REQUIRED(nvmlInit_v2)                              \
    REQUIRED(nvmlErrorString)                          \
    REQUIRED(nvmlSystemGetDriverVersion)               \
    REQUIRED(nvmlDeviceGetCount_v2)                    \
    REQUIRED(nvmlDeviceGetHandleByIndex_v2)            \
    REQUIRED(nvmlDeviceGetName)                        \
    REQUIRED(nvmlDeviceGetUUID)                        \
    REQUIRED(nvmlDeviceGetMemoryInfo)                  \
    REQUIRED(nvmlDeviceGetDisplayActive)               \
    REQUIRED(nvmlDeviceGetComputeMode)                 \
    REQUIRED(nvmlDeviceGetComputeRunningProcesses)     \
    REQUIRED(nvmlDeviceGetGraphicsRunningProcesses)    \
    OPTIONAL(nvmlDeviceGetComputeRunningProcesses_v3)  \
    OPTIONAL(nvmlDeviceGetGraphicsRunningProcesses_v3) \
    OPTIONAL(nvmlDeviceGetMemoryInfo_v2)               \
    OPTIONAL(nvmlDeviceGetUtilizationRates)            \
    OPTIONAL(nvmlDeviceGetProcessUtilization)          \
    OPTIONAL(nvmlDeviceGetMinorNumber)                 \
    OPTIONAL(nvmlDeviceGetMigMode)

#define DRIVER_MEMBER(name) __typeof__(name) *(name);

struct driver {
    void *library; /* from dlopen */
    DRIVER_CALLS(DRIVER_MEMBER, DRIVER_MEMBER)
    char version[NVML_SYSTEM_DRIVER_VERSION_BUFFER_SIZE];
};

int driver_load(struct driver *driver, struct error *err);

struct found_gpu {
    struct gpu gpu;
    nvmlDevice_t device;
};

/* The caller frees the list. A card that cannot be read is listed with its problem. */
int driver_list_gpus(const struct driver *driver, struct found_gpu **ret_gpus, size_t *ret_count,
                     struct error *err);

/* What is used leaves out the driver's reserve. */
int driver_read_use(const struct driver *driver, nvmlDevice_t device, int64_t *ret_used_mib,
                    int64_t *ret_free_mib, struct error *err);

struct gpu_process {
    pid_t pid;
    int64_t mib;  /* UNSET where the driver does not say, as under WSL */
    bool compute; /* rather than graphics alone */
};

/* Of a card or a MIG device. The caller frees the list, which is empty if NVML keeps it from us. */
int driver_list_processes(const struct driver *driver, nvmlDevice_t device,
                          struct gpu_process **ret_processes, size_t *ret_count, struct error *err);

/* The percentage of the last moments in which the card ran a kernel. UNSET in MIG mode. */
int64_t driver_read_load(const struct driver *driver, nvmlDevice_t device);

struct process_load {
    pid_t pid;
    int64_t percent;
};

/* The same for each process that ran one since that time, oldest sample first. Returns false if the
 * driver does not say. The caller frees the list. */
bool driver_list_loads(const struct driver *driver, nvmlDevice_t device, int64_t since_ms,
                       struct process_load **ret_loads, size_t *ret_count);
