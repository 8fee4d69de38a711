gpuward_tool(gpuward-bench SOURCES main.cpp measure.cpp accuracy.cpp agent.cpp analysis.cpp capture.cpp chargeback.cpp collectors.cpp dumps.cpp hooks.cpp hub.cpp job_log.cpp logs.cpp
                                   network.cpp outage.cpp bench_hub.cpp played_cluster.cpp plugin.cpp report.cpp requests.cpp
                     run.cpp scale.cpp soak.cpp stacks.cpp USES sim sim_parallel)
gpuward_unite(gpuward-bench)
target_compile_definitions(gpuward-bench PRIVATE GPUWARD_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

gpuward_tool(plugin-cost SOURCES plugin_cost.cpp USES ${CMAKE_DL_LIBS})
# The rig's own time is in every figure, so it is built with nothing that would add to it.
target_compile_options(plugin-cost PRIVATE -U_GLIBCXX_ASSERTIONS -fno-stack-protector)
target_link_options(plugin-cost PRIVATE LINKER:--export-dynamic-symbol=ncclGetVersion)
set_target_properties(plugin-cost PROPERTIES POSITION_INDEPENDENT_CODE OFF)
add_library(plugin-empty MODULE plugin_empty.cpp)
target_include_directories(plugin-empty PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_definitions(gpuward-bench PRIVATE GPUWARD_EMPTY_PLUGIN="$<TARGET_FILE:plugin-empty>")
add_dependencies(gpuward-bench plugin-cost plugin-empty)

# It needs the tests' Slurm rig, and so is a program of its own.
gpuward_tool(restart-times SOURCES restart_times.cpp ../tests/rig/cluster.cpp USES test_support)
gpuward_unite(restart-times)
add_dependencies(gpuward-bench restart-times)
