gpuward_folder(core USES fmt::fmt tl::expected nlohmann_json::nlohmann_json)
target_compile_definitions(core PUBLIC GPUWARD_VERSION="${PROJECT_VERSION}")
gpuward_folder(os USES core Threads::Threads ZLIB::ZLIB CURL::libcurl Boost::headers)

gpuward_folder(kernel USES os)
gpuward_folder(gpu USES os ${CMAKE_DL_LIBS})
gpuward_folder(fabric USES os)
gpuward_folder(host USES os)
gpuward_folder(slurm USES os)
gpuward_folder(hook USES os)
gpuward_folder(sinks USES core)
gpuward_folder(report USES core)

gpuward_folder(remediation USES slurm)
gpuward_folder(config USES gpu fabric host remediation report tomlplusplus::tomlplusplus)
gpuward_folder(node USES config kernel hook)
gpuward_folder(agent USES node sinks)
gpuward_folder(cli USES agent)

gpuward_executable(gpuward bin SOURCES cli/main.cpp USES cli CLI11::CLI11)
gpuward_executable(gpuward-nvml libexec/gpuward SOURCES gpu/nvml/main.cpp USES gpu)
gpuward_executable(gpuward-hook-worker libexec/gpuward SOURCES node/worker_main.cpp USES node)

# The three hooks are static. They start in a fraction of the time, and a missing library, which would make the loader
# exit 127 and Slurm drain the node, cannot stop them.
add_library(lean_hook STATIC hook/protocol.cpp hook/supervisor.cpp os/channel.cpp os/files.cpp os/process.cpp core/text.cpp)
target_include_directories(lean_hook PUBLIC $<TARGET_PROPERTY:hook,INCLUDE_DIRECTORIES>)
target_link_libraries(lean_hook PUBLIC fmt::fmt-header-only tl::expected)
foreach(event prolog epilog periodic)
  gpuward_executable(gpuward-${event} bin SOURCES hook/main.cpp USES lean_hook)
  target_compile_definitions(gpuward-${event} PRIVATE GPUWARD_HOOK="${event}")
  target_link_options(gpuward-${event} PRIVATE -static-pie)
endforeach()
