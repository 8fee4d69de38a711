add_library(sim STATIC faults.cpp models.cpp node.cpp played_node.cpp running_agent.cpp scenario.cpp workload.cpp)
target_include_directories(sim PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(sim PUBLIC node)
gpuward_executable(gpuward-sim libexec/gpuward SOURCES main.cpp demo.cpp demo_cluster.cpp USES sim)

# It has another name here, outside the loader's path, and becomes libnvidia-ml.so.1 only inside a simulated root.
add_library(simulated-nvml MODULE nvml.cpp)
target_include_directories(simulated-nvml PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/src)
gpuward_place(simulated-nvml libexec/gpuward)

configure_file(tour.toml ${PROJECT_BINARY_DIR}/share/gpuward/tour.toml COPYONLY)
install(FILES tour.toml DESTINATION share/gpuward)
add_dependencies(gpuward-sim simulated-nvml)
