/* The shells' scripts know no command or flag. At each Tab they run
 *
 *     gpuslice __complete WORD... BEGINNING
 *
 * whose first line says what belongs there: "files", "folders", "command" for what follows "--", or
 * "words". Those then follow, one a line, each with a tab and a description. A script that a shell
 * has loaded outlives an upgrade, so this may only grow. */
#pragma once

#define COMPLETE_WORD "__complete"

int complete_main(char **words);
