find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)
include(GoogleTest)

add_library(test_support STATIC support/hub.cpp support/support.cpp support/simulated.cpp)
target_link_libraries(test_support PUBLIC sim sim_parallel agent hub importer traces GTest::gmock GTest::gtest_main rapidcheck)
target_compile_definitions(test_support PUBLIC GPUWARD_SOURCE_DIR="${PROJECT_SOURCE_DIR}" GPUWARD_CXX="${CMAKE_CXX_COMPILER}")
# The tests' own speed does not matter, and they build three times as fast.
target_compile_options(test_support PUBLIC -O0)

foreach(kind unit system rig)
  file(GLOB sources CONFIGURE_DEPENDS ${kind}/*.cpp)
  gpuward_tool(${kind}-tests SOURCES ${sources} USES test_support)
  add_dependencies(${kind}-tests gpuward-gpu-check gpuward-reference)
  gtest_discover_tests(${kind}-tests DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES PROPERTIES LABELS ${kind} ENVIRONMENT RC_PARAMS=seed=1)
endforeach()

add_subdirectory(fuzz)
add_subdirectory(race)
