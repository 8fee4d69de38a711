gpuward_layer(base USES fmt::fmt spdlog::spdlog tl::expected nlohmann_json::nlohmann_json Threads::Threads ZLIB::ZLIB
                        CURL::libcurl OpenSSL::SSL Boost::headers PkgConfig::RE2 tomlplusplus::tomlplusplus absl::time simdjson::simdjson)
target_include_directories(base PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(base PUBLIC GPUWARD_VERSION="${PROJECT_VERSION}")
# mold takes a template such as std::string's from the first library that has a copy, with all of that library's unit.
# Naming the C++ library first keeps the CLI and the hub out of the small programs.
target_link_options(base INTERFACE -lstdc++)
target_link_libraries(base PUBLIC util) # Before glibc 2.34, openpty is in this library.
gpuward_layer(model USES base)
gpuward_layer(protocol USES model PkgConfig::MUNGE PkgConfig::ZSTD OpenSSL::Crypto)
gpuward_layer(sources USES protocol PkgConfig::HIREDIS PkgConfig::PCAP PkgConfig::PUGIXML PkgConfig::YAML ${CMAKE_DL_LIBS})
gpuward_layer(analysis TOGETHER "health|drain_policy|roce" "infiniband|fabric_map|fleet_test" job_diagnosis/explanation USES protocol)
gpuward_layer(io TOGETHER "hub_db|series_store|spool" import/telemetry USES analysis sources SQLite::SQLite3 Snappy::snappy)
gpuward_layer(services TOGETHER "cluster_state|job_tracking|fabric_monitor|notification" "node_monitor|config|remediation"
                                "node_export|rank_monitor" USES io)
gpuward_layer(apps USES services)
gpuward_embed_web(apps apps/hub/web_assets.cpp)

# These are compiled alone, so that a small program links only the libraries that it needs. libpcap, for one, brings
# D-Bus and systemd's library with it, which would slow every hook's start.
file(GLOB alone base/os/*.cpp base/http/*.cpp base/time_zone.cpp sources/network/packets/capture.cpp apps/hub/web_assets.cpp
                analysis/report_card/card_json.cpp apps/hook/supervisor.cpp services/job_inspection/output_scan.cpp)
set_source_files_properties(${alone} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

gpuward_executable(gpuward bin SOURCES apps/cli/main.cpp USES apps CLI11::CLI11)
gpuward_executable(gpuward-nvml libexec/gpuward SOURCES sources/gpu/nvidia/nvml/main.cpp USES sources)
file(GLOB scanner CONFIGURE_DEPENDS sources/network/infiniband/helper/*.cpp)
gpuward_executable(gpuward-ibscan libexec/gpuward SOURCES ${scanner} USES protocol PkgConfig::IBMAD)
gpuward_unite(gpuward-ibscan)
gpuward_executable(gpuward-hook-worker libexec/gpuward SOURCES apps/hook/worker_main.cpp USES apps)
gpuward_executable(gpuward-job-output libexec/gpuward SOURCES apps/agent/job_output_main.cpp USES services)
foreach(command health_checks gcm fsacct)
  gpuward_executable(${command} bin COMPONENT gcm SOURCES apps/gcm_compat/${command}_main.cpp USES apps)
endforeach()

# The three hooks are static. They start in a fraction of the time, and a missing library, which would make the loader
# exit 127 and Slurm drain the node, cannot stop them.
add_library(lean_hook STATIC protocol/hook_messages.cpp apps/hook/supervisor.cpp apps/hook/start_failure.cpp sources/scheduler/slurm/location.cpp
                             base/os/channel.cpp base/os/files.cpp base/os/process.cpp base/text.cpp)
target_include_directories(lean_hook PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(lean_hook PUBLIC fmt::fmt-header-only tl::expected)
gpuward_unite(lean_hook)
set_target_properties(lean_hook PROPERTIES UNSANITIZED ON)
foreach(event prolog epilog periodic)
  gpuward_executable(gpuward-${event} bin SOURCES apps/hook/main.cpp USES lean_hook)
  target_compile_definitions(gpuward-${event} PRIVATE GPUWARD_HOOK="${event}")
  gpuward_static(gpuward-${event})
endforeach()

# The task prolog is static too, because Slurm may run it inside any container image.
gpuward_executable(gpuward-task-prolog bin SOURCES sources/nccl/task_prolog_main.cpp USES lean_hook)
gpuward_static(gpuward-task-prolog)

# Slurm's MailProg is static, so that a missing library loses no mail.
gpuward_executable(gpuward-mail bin SOURCES apps/mail/main.cpp sources/host/mail.cpp USES lean_hook)
gpuward_static(gpuward-mail)
gpuward_executable(gpuward-mail-text libexec/gpuward SOURCES apps/mail/text_main.cpp USES apps)

# It starts once for each reading of a stack, and sets a limit on its memory under which no sanitizer can run.
gpuward_executable(gpuward-py-spy libexec/gpuward SOURCES sources/stacks/confine_main.cpp USES lean_hook)
gpuward_static(gpuward-py-spy)
