/* A backup: a tar archive of the state folder, which a process of its own makes beside the server.
 *
 * It sends packets that start with their kind. A socket that ends before BACKUP_END or
 * BACKUP_FAILURE means that the process has died. */
#pragma once

#include "base/error.h"
#include "control/backup/tar.h"

#define BACKUP_ROLE "_backup"
#define BACKUP_PACKET_BYTES (1 + TAR_PIECE_BYTES)

enum backup_packet {
    BACKUP_PIECE = 'P',
    BACKUP_FAILURE = 'F', /* with the message */
    BACKUP_END = 'E',
};

/* Returns the socket, which does not block. Closing it ends the process. Blobs must be kept from
 * being swept until then. */
int backup_start(const char *home_path, struct error *err);

int backup_main(void);
