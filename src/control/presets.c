/* Configs as the source of a workload's resources. */
#include "control/private.h"

char *presets_offer(const struct control *control)
{
    (void)control;
    return xstrdup("There are no configs yet.");
}

int presets_apply(const struct control *control, const struct spec *stated, struct spec *spec,
                  struct error *err)
{
    auto_free char *offer = presets_offer(control);

    (void)stated;
    error_set(err, true, EINVAL, "there is no config \"%.200s\". %s", spec->config, offer);
    return error_blame(err, "config");
}
