# Gathers the licences of what is linked or bundled into the program, from the packages that it came
# in. A part whose licence cannot be found is marked so, and scripts/package then refuses the build.
#
#   cmake -D OUTPUT=FILE -D "ARCHIVES=FILE.a;..." -D WEB=FOLDER -P deploy/third-party.cmake

cmake_minimum_required(VERSION 3.20)

set(text "The program gpuslice carries the following, unchanged. The source of each is in the package
that is named. To link gpuslice with another version of one, as the LGPL provides for, install that
version and build gpuslice from its source.\n")
set(titles)

function(add_part title)
  if(title IN_LIST titles)
    return()
  endif()
  string(APPEND text "\n\n======== ${title}\n\n")
  if(NOT ARGN)
    string(APPEND text "NO LICENCE WAS FOUND.\n")
  endif()
  foreach(path ${ARGN})
    file(READ ${path} licence)
    string(APPEND text "${licence}")
  endforeach()
  set(text "${text}" PARENT_SCOPE)
  set(titles ${titles} "${title}" PARENT_SCOPE)
endfunction()

# Gives nothing where the command fails or is absent.
function(ask variable)
  execute_process(COMMAND ${ARGN} OUTPUT_VARIABLE answer RESULT_VARIABLE status ERROR_QUIET
                  OUTPUT_STRIP_TRAILING_WHITESPACE)
  if(NOT status EQUAL 0)
    set(answer "")
  endif()
  set(${variable} "${answer}" PARENT_SCOPE)
endfunction()

foreach(archive ${ARCHIVES})
  ask(deb dpkg-query --search ${archive})
  ask(rpm rpm --query --file ${archive} --queryformat "%{SOURCERPM}")
  if(deb MATCHES "^([^:]+)")
    file(GLOB files /usr/share/doc/${CMAKE_MATCH_1}/copyright)
    ask(source dpkg-query --show [[--showformat=${source:Package} (= ${source:Version})\n]]
        ${CMAKE_MATCH_1})
    string(REGEX REPLACE "\n.*" "" source "${source}")
    add_part("deb source ${source}" ${files})
  elseif(rpm MATCHES "^(.*)-[^-]+-[^-]+$")
    file(GLOB files /usr/share/licenses/${CMAKE_MATCH_1}/*)
    add_part("rpm source ${rpm}" ${files})
  else()
    add_part("${archive}")
  endif()
endforeach()

# What npm installs for production, less the bundler.
file(READ ${WEB}/package-lock.json lock)
string(JSON packages GET "${lock}" packages)
string(REGEX MATCHALL "node_modules/[^\"]+" folders "${packages}")
foreach(folder ${folders})
  string(JSON for_development ERROR_VARIABLE absent GET "${packages}" ${folder} dev)
  if(NOT for_development AND NOT folder MATCHES "/@?esbuild(/|$)" AND EXISTS ${WEB}/${folder})
    string(JSON version GET "${packages}" ${folder} version)
    string(REGEX REPLACE ".*node_modules/" "" name ${folder})
    file(GLOB files ${WEB}/${folder}/[Ll][Ii][Cc][Ee][Nn][CcSs][Ee]* ${WEB}/${folder}/NOTICE*)
    add_part("npm ${name} ${version}" ${files})
  endif()
endforeach()

# Debian's files point to these instead of quoting them, and other systems lack them.
string(REGEX MATCHALL "/usr/share/common-licenses/[A-Za-z0-9.-]*[A-Za-z0-9]" cited "${text}")
foreach(path ${cited})
  if(EXISTS ${path})
    file(REAL_PATH ${path} path)
    add_part(${path} ${path})
  endif()
endforeach()

file(WRITE ${OUTPUT} "${text}")
