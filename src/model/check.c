#include "model/check.h"

void check_add(json_t *checks, const char *name, const char *status, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    auto_free char *detail = xvasprintf(format, arguments);
    va_end(arguments);
    json_array_append_new(checks, json_pack("{ss ss so}", "name", name, "status", status, "detail",
                                            json_text(detail)));
}
