find_package(pugixml REQUIRED)
gpuward_tool(gpuward-gpu-check SOURCES gpu_check.cpp USES gpu pugixml::pugixml)
gpuward_tool(gpuward-reference SOURCES reference.cpp USES node sinks)
