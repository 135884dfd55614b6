/* How a simulated machine is described to the simulated driver.
 *
 * SIM_DIR_ENV names a folder. Its file SIM_CARDS_FILE has a line for each card, in PCI order, of
 * six fields separated by tabs:
 *
 *     UUID ("GPU-" and 36 characters), NVML name, total MiB, reserved MiB, display (0|1), MIG (0|1)
 *
 * That file does not change while the folder is in use. SIM_FAULTS_FILE may be written or removed
 * at any time, and the driver's next call obeys it. It has a fault on each line:
 *
 *     lost CARD...    these cards, by index or UUID, have fallen off the bus
 *     hang            calls to NVML block for as long as the line is there
 *     foreign-pids    NVML adds SIM_FOREIGN_PID_SHIFT to every pid, as if from another namespace
 *     mig-denied      NVML's privileged MIG calls are refused, as they are without root
 *
 * Other lines are ignored. Everything else in the folder is the driver's. */
#pragma once

#define SIM_DIR_ENV "GPUSLICE_SIM_DIR"

/* The folder when that is not set, with its device files in SIM_DEVICES_FOLDER. A container runtime
 * mounts a machine here, so that programs find it whatever their environment, as with real cards.
 */
#define SIM_DEFAULT_DIR "/run/simulated-gpus"

/* Names a folder of device files, nvidia0 and so on. As with the real driver, a card whose file the
 * devices controller forbids does not exist for the process, and the others are numbered from 0.
 * A file named by the UUID of a MIG instance guards that instance likewise. */
#define SIM_DEVICES_ENV "GPUSLICE_SIM_DEVICES"
#define SIM_DEVICES_FOLDER "dev"
#define SIM_DEVICE_FILE "nvidia%u" /* by its minor, which here is its line in SIM_CARDS_FILE */
#define SIM_DEVICE_MAJOR 195

#define SIM_CARDS_FILE "cards"
#define SIM_FAULTS_FILE "faults"
#define SIM_MAX_CARDS 16

/* Linux hands out no pid from here on. */
#define SIM_FOREIGN_PID_SHIFT (1 << 22)

/* Ends the simulated driver's version string in NVML, so that every view can be labelled. */
#define SIM_VERSION_SUFFIX "-sim"
