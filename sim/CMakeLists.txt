add_library(sim STATIC faults.cpp leaf.cpp models.cpp nics.cpp node.cpp packets.cpp played_node.cpp played_ranks.cpp python_job.cpp running_agent.cpp scenario.cpp workload.cpp)
target_include_directories(sim PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(sim PUBLIC apps)
gpuward_executable(gpuward-sim libexec/gpuward SOURCES main.cpp demo.cpp demo_cluster.cpp demo_story.cpp USES sim)

# It has another name here, outside the loader's path, and becomes libnvidia-ml.so.1 only inside a simulated root.
add_library(simulated-nvml MODULE nvml.cpp)
target_include_directories(simulated-nvml PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/src)
gpuward_place(simulated-nvml libexec/gpuward)

# NCCL and the GPU under it. A rank links no more of `sim` than its node, and so needs few libraries.
add_library(sim_nccl STATIC nccl/communicator.cpp nccl/rendezvous.cpp nccl/profiler.cpp nccl/release.cpp
                            nccl/stamp_ring.cpp nccl/stream.cpp)
target_include_directories(sim_nccl PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(sim_nccl PUBLIC model ${CMAKE_DL_LIBS})
target_sources(sim PRIVATE gpu_context.cpp python_training.cpp training.cpp)
gpuward_executable(gpuward-sim-rank libexec/gpuward SOURCES rank_main.cpp USES sim sim_nccl)
target_link_options(gpuward-sim-rank PRIVATE LINKER:--export-dynamic-symbol=ncclGetVersion LINKER:--export-dynamic-symbol=statvfs)

# Whole jobs, fleets and subnets, which only tests and benchmarks use.
add_library(sim_parallel STATIC EXCLUDE_FROM_ALL parallel/cluster.cpp parallel/job.cpp parallel/plan.cpp parallel/program.cpp
                                                 parallel/trial.cpp parallel/gpu_readings.cpp parallel/fabric.cpp parallel/fabric_trial.cpp
                                                 fleet_trial.cpp subnet.cpp)
target_include_directories(sim_parallel PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(sim_parallel PUBLIC sim)

gpuward_unite(gpuward-sim sim_nccl sim_parallel)

foreach(file tour.toml python/train.py python/resume.py python/lm/data.py python/site-packages/torch/distributed/distributed_c10d.py)
  configure_file(${file} ${PROJECT_BINARY_DIR}/share/gpuward/${file} COPYONLY)
endforeach()
install(FILES tour.toml DESTINATION share/gpuward)
install(DIRECTORY python DESTINATION share/gpuward)
add_dependencies(gpuward-sim simulated-nvml)
