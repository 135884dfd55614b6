/* The program that speaks TLS for the server and for the command line, so that neither has to load
 * OpenSSL, and so that a connection can be handed to a supervisor like any other.
 *
 *     gpuslice-tls serve CERTIFICATE KEY SOCKET
 *     gpuslice-tls connect HOST PORT [CA_FILE]
 *
 * The first relays the connections of TLS_LISTENER_FD to the Unix socket SOCKET in TLS_FOLDER_FD.
 * It first sends {"error": TEXT} or {} on TLS_CONTROL_FD.
 *
 * The second takes messages there that each carry a socket. It connects, answers on that socket
 * with one line, which is empty for success and otherwise starts with one of enum tls_failure, and
 * relays.
 *
 * Once TLS_CONTROL_FD closes, each finishes the connections that it has, and ends. */
#pragma once

#define TLS_PROGRAM "gpuslice-tls"

#define TLS_CONTROL_FD 3
#define TLS_LISTENER_FD 4
#define TLS_FOLDER_FD 5

enum tls_failure {
    TLS_UNREACHABLE = 'U', /* worth trying again */
    TLS_REFUSED = 'R'
};
