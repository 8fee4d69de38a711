add_custom_target(product)

# The build tree has the layout of an installation, because executables find their helpers relative to themselves.
# Any further arguments go to install().
function(gpuward_place target directory)
  set_target_properties(${target} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${directory}
                                             LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${directory})
  if(GPUWARD_TOOLCHAIN_DIR)
    file(RELATIVE_PATH libraries /${directory} /lib/gpuward)
    set_target_properties(${target} PROPERTIES INSTALL_RPATH $ORIGIN/${libraries})
  endif()
  install(TARGETS ${target} DESTINATION ${directory} ${ARGN})
  add_dependencies(product ${target})
endfunction()

# gpuward_executable(NAME DIRECTORY [COMPONENT PACKAGE] SOURCES ... USES ...)
function(gpuward_executable name directory)
  cmake_parse_arguments(ARG "" "COMPONENT" "SOURCES;USES" ${ARGN})
  add_executable(${name} ${ARG_SOURCES})
  target_link_libraries(${name} PRIVATE ${ARG_USES})
  list(TRANSFORM ARG_COMPONENT PREPEND "COMPONENT;")
  gpuward_place(${name} ${directory} ${ARG_COMPONENT})
endfunction()

# The same for what only developers run. It sits beside the product, and is not installed.
function(gpuward_tool name)
  cmake_parse_arguments(ARG "" "" "SOURCES;USES" ${ARGN})
  add_executable(${name} ${ARG_SOURCES})
  target_link_libraries(${name} PRIVATE ${ARG_USES})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
  add_dependencies(${name} product)
endfunction()

# Most of a file's time in the compiler and in clang-tidy goes on headers, so related files are compiled as one. Names
# in anonymous namespaces must therefore differ among them.
function(gpuward_unite)
  set_target_properties(${ARGN} PROPERTIES UNITY_BUILD ${GPUWARD_UNITY} UNITY_BUILD_BATCH_SIZE 0)
endfunction()

# gpuward_layer(NAME [TOGETHER REGEX...] USES ...): the library of src/NAME. Each of its folders is compiled as one unit,
# and so are all the folders whose paths match one REGEX. tools/check_layers.py checks what it includes.
function(gpuward_layer name)
  cmake_parse_arguments(ARG "" "" "TOGETHER;USES" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${name}/*.cpp)
  list(FILTER sources EXCLUDE REGEX "main\\.cpp$|/helper/[^/]*$")
  add_library(${name} STATIC ${sources})
  target_link_libraries(${name} PUBLIC ${ARG_USES})
  set_target_properties(${name} PROPERTIES UNITY_BUILD ${GPUWARD_UNITY} UNITY_BUILD_MODE GROUP)
  foreach(source ${sources})
    file(RELATIVE_PATH path ${CMAKE_CURRENT_SOURCE_DIR}/${name} ${source})
    string(REGEX MATCH "^[a-z_]+/" group ${path})
    foreach(pattern ${ARG_TOGETHER})
      if(path MATCHES "^(${pattern})/")
        string(REGEX MATCH "^[^|]+" group ${pattern})
      endif()
    endforeach()
    string(MAKE_C_IDENTIFIER "${name}_${group}" group)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()

# Links executables so that they need no library, and so cannot fail to load.
function(gpuward_static)
  foreach(target ${ARGN})
    # glibc 2.28 cannot start a static program at a random address on Arm.
    target_link_options(${target} PRIVATE $<IF:$<STREQUAL:${GPUWARD_ARCHITECTURE},aarch64>,-static,-static-pie>)
  endforeach()
  set_target_properties(${ARGN} PROPERTIES UNSANITIZED ON SKIP_BUILD_RPATH ON INSTALL_RPATH "")
endfunction()
