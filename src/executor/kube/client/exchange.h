/* One try at one request: libcurl's options, and what to make of the result. */
#pragma once

#include "executor/kube/client/client.h"

#define USUAL_TIMEOUT_MS 60000

struct exchange {
    CURL *transfer;
    struct curl_slist *headers, *detours;
    struct buf received;
    char detail[CURL_ERROR_SIZE];
};

/* Sets the address and all that TLS needs. */
void kube_exchange_aim(struct exchange *self, const struct kube_client *client, const char *path);

/* That, and the rest of an HTTP request. `body` may be NULL, and must outlive the exchange. */
void kube_exchange_prepare(struct exchange *self, const struct kube_client *client,
                           const struct kube_call *call, const char *body);
int kube_exchange_status(const struct exchange *self, const struct kube_client *client);
struct kube_answer kube_exchange_conclude(const struct exchange *self, struct kube_client *client,
                                          CURLcode code, bool is_stream);

/* Leaves the transfer to its owner. */
void kube_exchange_clear(struct exchange *self, const struct kube_client *client);

/* The value of a Host header. */
char *kube_host(const struct kube_client *client);
