/* A copy of the database as it stood at one moment, made while a server goes on writing. */
#pragma once

#include "store/store.h"

/* Makes the file `copy_name` beside `name`, and opens it. The attempts that run get `epoch` there.
 * It must not be called in the server's process, where it would hold everything up. */
int store_copy(int dir_fd, const char *folder, const char *name, const char *copy_name,
               const char *epoch, struct store **ret_copy, struct error *err);

/* Each stops at the first visit that fails. */
typedef int attempt_visitor(void *context, int64_t id, size_t attempt, struct error *err);
typedef int blob_file_visitor(void *context, int64_t file, struct error *err);

int store_visit_attempts(struct store *store, attempt_visitor *visit, void *context,
                         struct error *err);
int store_visit_blob_files(struct store *store, blob_file_visitor *visit, void *context,
                           struct error *err);
