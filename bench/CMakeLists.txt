gpuward_tool(gpuward-bench SOURCES main.cpp measure.cpp hooks.cpp hub.cpp agent.cpp logs.cpp report.cpp USES sim report)
target_compile_definitions(gpuward-bench PRIVATE GPUWARD_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
