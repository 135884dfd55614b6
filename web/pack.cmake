# Bundles the dashboard into the one file that src/api/assets.c carries: a line "NAME SIZE HASH" for
# each asset, an empty line, and then their bytes. Without its tools the file is empty, and the rest
# of gpuslice is built all the same.
#
#   cmake -D OUTPUT=FILE -P web/pack.cmake

cmake_minimum_required(VERSION 3.20)

set(web ${CMAKE_CURRENT_LIST_DIR})
set(assets ${OUTPUT}.d)

find_program(node NAMES node nodejs)
if(NOT node OR NOT EXISTS ${web}/node_modules/esbuild)
  message("The dashboard is left out: it needs Node.js and its packages. See scripts/setup.")
  file(WRITE ${OUTPUT} "")
  return()
endif()

file(REMOVE_RECURSE ${assets})
execute_process(COMMAND ${node} ${web}/build.mjs ${assets} COMMAND_ERROR_IS_FATAL ANY)
file(GLOB names RELATIVE ${assets} ${assets}/*)
set(index "")
foreach(name ${names})
  file(SIZE ${assets}/${name} size)
  file(SHA1 ${assets}/${name} hash)
  string(APPEND index "${name} ${size} ${hash}\n")
endforeach()
file(WRITE ${assets}/.index "${index}\n")
execute_process(COMMAND ${CMAKE_COMMAND} -E cat .index ${names} WORKING_DIRECTORY ${assets}
                OUTPUT_FILE ${assets}/.pack COMMAND_ERROR_IS_FATAL ANY)
file(RENAME ${assets}/.pack ${OUTPUT})
