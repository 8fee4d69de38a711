find_program(FUZZ_CXX clang++-19)

set(flags -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all)
if(GPUWARD_TOOLCHAIN_DIR)
  # Clang's runtime needs this machine's glibc, so only the libraries and their headers are the release's.
  file(GLOB gcc ${GPUWARD_TOOLCHAIN_DIR}/lib/gcc/*/*/include/c++)
  set(compile_flags -nostdinc++ -isystem${gcc} -isystem${gcc}/${GPUWARD_ARCHITECTURE}-conda-linux-gnu
                    -isystem${GPUWARD_LIBRARIES}/include -isystem${GPUWARD_TOOLCHAIN_DIR}/headers/include -DSPDLOG_FMT_EXTERNAL)
  set(link_flags -L${GPUWARD_LIBRARIES}/lib -Wl,-rpath,${GPUWARD_LIBRARIES}/lib)
else()
  set(compile_flags -DTOML_HEADER_ONLY=0)
endif()
set(fuzz_options -seed=1 -timeout=60 -verbosity=0 -print_final_stats=1 -print_funcs=0)

# Compiles SOURCE with Clang, and adds it to the list `objects`.
function(instrument source object optimisation)
  add_custom_command(OUTPUT ${object} DEPENDS ${source} DEPFILE ${object}.d VERBATIM
    COMMAND ${CMAKE_CXX_COMPILER_LAUNCHER} ${FUZZ_CXX} -std=c++20 ${optimisation} -gline-tables-only ${flags} -w -fPIE
            -D_GLIBCXX_ASSERTIONS ${compile_flags} "-DGPUWARD_VERSION=\"0\"" -ffunction-sections
            -I${PROJECT_SOURCE_DIR} -I${PROJECT_SOURCE_DIR}/src -MD -MF ${object}.d -c ${source} -o ${object})
  set(objects ${objects} ${object} PARENT_SCOPE)
endfunction()

# gpuward_fuzzer(NAME [SEEDER TOOL] SOURCES ... [LIBRARIES ...]): NAME.cpp under libFuzzer, ASan and UBSan, which ctest
# runs for some seconds. SOURCES are the files of src/ whose code it runs, and are built again with Clang. TOOL is given a
# directory to put the first inputs in.
function(gpuward_fuzzer name)
  cmake_parse_arguments(ARG "" "SEEDER" "SOURCES;LIBRARIES" ${ARGN})
  # Only so that lint knows how the file is compiled.
  add_library(fuzz-${name}-lint OBJECT EXCLUDE_FROM_ALL ${name}.cpp)
  target_include_directories(fuzz-${name}-lint PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/src)
  if(NOT FUZZ_CXX)
    add_test(NAME Fuzz.${name} COMMAND sh -c "echo needs clang++-19; [ \"$CI\" = true ] || exit 77; exit 1")
    set_tests_properties(Fuzz.${name} PROPERTIES LABELS fuzz SKIP_RETURN_CODE 77)
    return()
  endif()

  set(here ${CMAKE_CURRENT_BINARY_DIR}/${name})
  file(MAKE_DIRECTORY ${here})
  list(TRANSFORM ARG_SOURCES PREPEND src/)
  foreach(source tests/fuzz/${name}.cpp ${ARG_SOURCES})
    string(MAKE_C_IDENTIFIER ${source} object)
    instrument(${PROJECT_SOURCE_DIR}/${source} ${here}/${object}.o -O1)
  endforeach()
  set(program ${PROJECT_BINARY_DIR}/bin/fuzz-${name})
  list(TRANSFORM ARG_LIBRARIES PREPEND -l)
  # Functions that the target never calls are dropped, so what they need is not among the SOURCES.
  add_custom_command(OUTPUT ${program} DEPENDS ${objects} VERBATIM
    COMMAND ${CMAKE_COMMAND} -E make_directory ${PROJECT_BINARY_DIR}/bin
    COMMAND ${FUZZ_CXX} ${flags} ${link_flags} ${objects} -Wl,--gc-sections,-z,start-stop-gc -lfmt ${ARG_LIBRARIES} -o ${program})
  add_custom_target(fuzz-${name} ALL DEPENDS ${program} ${ARG_SEEDER})

  set(seeder true)
  if(ARG_SEEDER)
    set(seeder $<TARGET_FILE:${ARG_SEEDER}>)
  endif()
  add_test(NAME Fuzz.${name} WORKING_DIRECTORY ${here} COMMAND sh -ec
    "rm -rf corpus; mkdir corpus; \"$0\" corpus; exec \"$@\" corpus" ${seeder} ${program} ${fuzz_options} -max_total_time=8)
  set_tests_properties(Fuzz.${name} PROPERTIES LABELS fuzz)
endfunction()

add_executable(fuzz-nccl_file-seeder nccl_file_seeder.cpp)
target_link_libraries(fuzz-nccl_file-seeder PRIVATE sources ${CMAKE_DL_LIBS})
add_dependencies(fuzz-nccl_file-seeder nccl-profiler-gpuward)
set_target_properties(fuzz-nccl_file-seeder PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
target_include_directories(fuzz-nccl_file-seeder PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_options(fuzz-nccl_file-seeder PRIVATE -O0)
gpuward_fuzzer(nccl_file SEEDER fuzz-nccl_file-seeder SOURCES sources/nccl/file_reader.cpp sources/nccl/tables.cpp base/text.cpp)

add_executable(fuzz-pickle-seeder pickle_seeder.cpp)
set_target_properties(fuzz-pickle-seeder PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
gpuward_fuzzer(pickle SEEDER fuzz-pickle-seeder
               SOURCES io/import/traces/document.cpp io/import/traces/flight_entries.cpp io/import/traces/flight_groups.cpp io/import/traces/flight_recorder.cpp io/import/traces/pickle.cpp base/text.cpp)

add_executable(fuzz-fabric-seeder fabric_seeder.cpp)
target_link_libraries(fuzz-fabric-seeder PRIVATE sim)
set_target_properties(fuzz-fabric-seeder PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
gpuward_fuzzer(packets SEEDER fuzz-fabric-seeder SOURCES sources/network/packets/flow_tally.cpp model/network/frame.cpp model/network/packet_names.cpp sources/network/packets/sflow.cpp
                                                         sources/network/packets/tally.cpp base/address.cpp base/text.cpp)
gpuward_fuzzer(tlvs SEEDER fuzz-fabric-seeder SOURCES sources/network/nic/dcb.cpp model/network/lldp.cpp base/os/netlink.cpp base/os/files.cpp base/text.cpp)
gpuward_fuzzer(rdma_log SEEDER fuzz-fabric-seeder SOURCES sources/network/nic/rdma_digest.cpp sources/network/nic/rdma_line.cpp base/address.cpp model/finding.cpp
                                                          model/ids.cpp model/rules.cpp base/text.cpp base/time.cpp)

add_executable(fuzz-text-seeder text_seeder.cpp)
target_link_libraries(fuzz-text-seeder PRIVATE io)
set_target_properties(fuzz-text-seeder PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
gpuward_fuzzer(otlp SEEDER fuzz-text-seeder SOURCES io/sinks/labeller.cpp io/sinks/otlp.cpp io/sinks/record.cpp base/text.cpp)
gpuward_fuzzer(slurm_rows SEEDER fuzz-text-seeder SOURCES sources/scheduler/slurm/rows.cpp sources/scheduler/slurm/values.cpp sources/scheduler/slurm/hostlist.cpp base/os/lines.cpp base/time_zone.cpp
                                                          base/text.cpp base/time.cpp LIBRARIES absl_time absl_time_zone)

add_executable(fuzz-job_log-seeder job_log_seeder.cpp)
target_link_libraries(fuzz-job_log-seeder PRIVATE sources)
set_target_properties(fuzz-job_log-seeder PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
file(GLOB job_log RELATIVE ${PROJECT_SOURCE_DIR}/src CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/sources/job_log/*.cpp
                                                                      ${PROJECT_SOURCE_DIR}/src/analysis/job_diagnosis/job_log/*.cpp)
gpuward_fuzzer(job_log SEEDER fuzz-job_log-seeder SOURCES ${job_log} model/job_failure.cpp model/job_log.cpp base/text.cpp LIBRARIES re2)

# The targets of parsers.cpp share one program. Only the parsers' files are instrumented, as one, and the rest
# comes from the usual libraries.
add_library(fuzz-parsers-lint OBJECT EXCLUDE_FROM_ALL parsers.cpp)
target_link_libraries(fuzz-parsers-lint PRIVATE apps)
if(NOT FUZZ_CXX)
  return()
endif()
instrument(${CMAKE_CURRENT_SOURCE_DIR}/parsers.cpp ${CMAKE_CURRENT_BINARY_DIR}/parsers.o -O0)
# base, model and apps/config come last, because their names are in no namespace of their own and would hide the others'.
foreach(folder "analysis/fleet_reports: allocation calendar chargeback" "apps/gcm_compat: options"
    "analysis/alerts: silences"
    "base/os: gzip lines text_source" "base/tabular: *" "io/import: *" "io/import/sacct: *" "io/import/telemetry: *"
    "io/import/traces: *" "model/gpu/nvidia: xid_table" "model/network: priority_counters"
    "protocol: batch hook_messages ranks scan_codec series_codec" "services/checks: bandwidth bmc disks gpu_limits manifest probe"
    "services/slurm_telemetry: sdiag" "sources/gpu/nvidia: smi_text" "sources/gpu/nvidia/dcgm: *" "sources/host: cgroup_use io storage system thermals"
    "sources/kernel_log: *" "sources/network/infiniband: saved_scans" "analysis/infiniband: *"
    "sources/network/nic: ethtool lldpctl module_text pci qos_text queue_pairs"
    "sources/nccl: ras_json ras_parse ras_text"
    "sources/network/switches: eapi eos_config reader sonic" "sources/scheduler/kubernetes: devices pod_resources"
    "sources/stacks: dump_text json_dump programs rank_numbers roles saved_dump working_thread"
    "analysis/job_diagnosis/stacks: *" "model: stack_frames stacks wait_channels"
    "sources/scheduler/slurm: admin_comment cgroup client conf hostlist job_table values" "apps/config: load"
    "base/settings: *" "base: address json text time" "model: ids json series_block")
  string(REGEX MATCHALL "[^: ]+" files ${folder})
  list(POP_FRONT files name)
  list(TRANSFORM files REPLACE ".+" "${PROJECT_SOURCE_DIR}/src/${name}/\\0.cpp")
  file(GLOB files ${files})
  list(TRANSFORM files REPLACE ".+" "#include \"\\0\"\n")
  string(APPEND united ${files})
endforeach()
file(CONFIGURE OUTPUT united.cpp CONTENT ${united})
instrument(${CMAKE_CURRENT_BINARY_DIR}/united.cpp ${CMAKE_CURRENT_BINARY_DIR}/united.o -O0)
gpuward_tool(fuzz-parsers SOURCES ${objects} USES apps)
set_target_properties(fuzz-parsers PROPERTIES LINKER_LANGUAGE CXX
  CXX_LINKER_LAUNCHER "${CMAKE_CURRENT_SOURCE_DIR}/link-with;${FUZZ_CXX}")
target_link_options(fuzz-parsers PRIVATE ${flags} LINKER:--allow-multiple-definition)

file(READ parsers.cpp parsers)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS parsers.cpp)
string(REGEX MATCHALL "{\"[a-z_]+\",[ \n]+\\[\\]" targets "${parsers}")
foreach(target ${targets})
  string(REGEX MATCH "[a-z_]+" name ${target})
  file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${name})
  add_test(NAME Fuzz.${name} WORKING_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${name}
    COMMAND sh -c "rm -rf corpus; exec \"$@\" corpus" sh $<TARGET_FILE:fuzz-parsers> ${fuzz_options} -runs=5000 -max_total_time=3)
  set_tests_properties(Fuzz.${name} PROPERTIES LABELS fuzz ENVIRONMENT GPUWARD_FUZZ_TARGET=${name})
endforeach()
