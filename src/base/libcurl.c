#include "base/libcurl.h"

#include <dlfcn.h>

const struct libcurl *libcurl_load(struct error *err)
{
    static struct libcurl curl;
    void *library = dlopen("libcurl.so.4", RTLD_NOW);

    error_set(err, false, ELIBACC, "%s", library ? "it is too old" : dlerror());
    /* Debian's git brings only this one. */
    if (!library)
        library = dlopen("libcurl-gnutls.so.4", RTLD_NOW);
#define LOOK_UP(name) &&(curl.name = dlsym(library, "curl_" #name))
    return library LIBCURL_FUNCTIONS(LOOK_UP) ? &curl : NULL;
#undef LOOK_UP
}
