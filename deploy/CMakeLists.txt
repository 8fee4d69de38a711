install(DIRECTORY systemd/ DESTINATION lib/systemd/system)
# A mount unit is named after its path, here with a backslash, which CMake's own install would take for a directory.
install(CODE "set(unit \"${CMAKE_CURRENT_SOURCE_DIR}/nccl-jobs.mount\")")
install(CODE [[execute_process(COMMAND_ERROR_IS_FATAL ANY COMMAND install -m 644 "${unit}"
               "$ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}/lib/systemd/system/run-gpuward\\x2dnccl.mount")]])
configure_file(enroot/50-gpuward.sh ${PROJECT_BINARY_DIR}/share/gpuward/enroot/50-gpuward.sh COPYONLY)
install(PROGRAMS enroot/50-gpuward.sh DESTINATION share/gpuward/enroot)
install(DIRECTORY dcgm-exporter DESTINATION share/gpuward)
install(FILES ../README.md DESTINATION share/doc/gpuward)
install(FILES ../LICENSE DESTINATION share/doc/gpuward RENAME copyright)
install(DIRECTORY ../docs DESTINATION share/doc/gpuward)
