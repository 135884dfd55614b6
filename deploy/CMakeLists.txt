# The units name the program by a path that is known only when installing, as --prefix may change it.
install(CODE "set(unit_folder \"${CMAKE_CURRENT_SOURCE_DIR}\")")
install(CODE [[
  get_filename_component(prefix "${CMAKE_INSTALL_PREFIX}/" ABSOLUTE)
  set(program "${prefix}/bin/gpuslice")
  string(REPLACE "%" "%%" program "${program}")
  if(program MATCHES " ")
    set(program "\"${program}\"")
  endif()
  foreach(unit gpuslice.service gpuslice-metrics.service)
    file(INSTALL "${unit_folder}/${unit}" DESTINATION "${prefix}/lib/systemd/system")
    file(READ "${unit_folder}/${unit}" text)
    string(REPLACE "/usr/local/bin/gpuslice" "${program}" text "${text}")
    file(WRITE "$ENV{DESTDIR}${prefix}/lib/systemd/system/${unit}" "${text}")
  endforeach()
]])

# An administrator chooses whether to put these in force.
install(FILES keep-ipc.conf no-gpus.conf grafana-dashboard.json DESTINATION share/gpuslice)
