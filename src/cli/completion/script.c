/* `completion`, which prints the same scripts as are installed. */
#include "cli/command.h"

#include <stdio.h>

#define CARRY(shell)                                               \
    extern const char script_for_##shell[];                        \
    __asm__(".pushsection .rodata\n"                               \
            "script_for_" #shell ":\n"                             \
            ".incbin \"" SCRIPTS_FOLDER "/gpuslice." #shell "\"\n" \
            ".byte 0\n"                                            \
            ".popsection")

CARRY(bash);
CARRY(zsh);
CARRY(fish);

int command_completion(struct invocation *call, struct error *err)
{
    const char *const scripts[][2] = {
        {"bash", script_for_bash}, {"zsh", script_for_zsh}, {"fish", script_for_fish}};
    /* So that "$SHELL" will do. */
    const char *shell = basename(call->words.items[0]);

    for (size_t i = 0; i < ARRAY_LEN(scripts); i++) {
        if (text_equal(shell, scripts[i][0])) {
            fputs(scripts[i][1], stdout);
            return EXIT_DONE;
        }
    }
    return error_invalid(err, "there is no completion for \"%.100s\". Choose bash, zsh or fish.",
                         call->words.items[0]);
}
