cmake_minimum_required(VERSION 3.24)
project(shapeprop VERSION 0.1.0 LANGUAGES CXX)

option(SHAPEPROP_PYTHON "Build the Python binding" ON)
option(SHAPEPROP_TESTS "Define the targets of the tests and benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(SHAPEPROP_PRIVATE_ONNX "Compile a hidden ONNX from its Python package, not link libonnx" OFF)
option(SHAPEPROP_UNITY "Compile the files of a folder as one, for a faster first build" ON)
option(SHAPEPROP_FUZZ "Instrument the layers that the fuzzers run" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
if(NOT CMAKE_BUILD_TYPE)
  # -O2 runs as fast here as Release's -O3, and compiles faster.
  add_compile_options(-O2 -DNDEBUG)
endif()
add_compile_options(-Wall -Wextra -Wno-maybe-uninitialized -fno-semantic-interposition -fvisibility-inlines-hidden)
include_directories(${PROJECT_SOURCE_DIR})

list(APPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR}/cmake)
include(Dependencies)

# Reading the headers of libtorch, protobuf or GoogleTest takes longer than our own code does, so
# the files of one folder are compiled as one. Their private names must then differ.
function(shapeprop_compile_by_folder target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${SHAPEPROP_UNITY} UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(GET folder FILENAME folder)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${folder})
  endforeach()
endfunction()

# Each layer is an object library, so that it sees only the dependencies that it may use.
function(shapeprop_layer name)
  file(GLOB sources CONFIGURE_DEPENDS ${ARGN})
  add_library(${name} OBJECT ${sources})
endfunction()

shapeprop_layer(core csrc/expr/*.cpp csrc/shape/*.cpp csrc/shape/kernels/*.cpp)

shapeprop_layer(aten_rules passes/rules/*.cpp)

shapeprop_layer(onnx_side export/ir/*.cpp export/rules/*.cpp export/annotate/*.cpp
                export/simplify/*.cpp export/proto/*.cpp export/files/*.cpp)
target_link_libraries(onnx_side PRIVATE ${onnx_libraries} nlohmann_json::nlohmann_json)
target_compile_definitions(onnx_side PRIVATE SHAPEPROP_VERSION="${PROJECT_VERSION}")
shapeprop_compile_by_folder(onnx_side)

# It has nothing of the JIT in it, and describes ONNX files too.
shapeprop_layer(report passes/report.cpp)
target_link_libraries(report PRIVATE nlohmann_json::nlohmann_json)

shapeprop_layer(lowerings export/lower/*.cpp export/legalize/*.cpp)
# They run once for each node, and compile much faster so.
target_compile_options(lowerings PRIVATE -O1)

shapeprop_layer(jit_passes passes/*.cpp passes/scripts/*.cpp passes/generalize/*.cpp
                passes/specialize/*.cpp passes/state/*.cpp passes/functionalize/*.cpp
                passes/decompose/*.cpp passes/differentiate/*.cpp export/driver/*.cpp ops/*.cpp)
target_link_libraries(jit_passes PRIVATE Libtorch::torch nlohmann_json::nlohmann_json)
target_precompile_headers(jit_passes PRIVATE passes/jit.h)
get_target_property(jit_sources jit_passes SOURCES)
list(REMOVE_ITEM jit_sources ${PROJECT_SOURCE_DIR}/passes/report.cpp)
set_property(TARGET jit_passes PROPERTY SOURCES ${jit_sources})
shapeprop_compile_by_folder(jit_passes)

file(GLOB scripts CONFIGURE_DEPENDS passes/scripts/*.py)
add_custom_command(OUTPUT script_sources.cpp DEPENDS ${scripts} cmake/EmbedScripts.cmake VERBATIM
                   COMMAND ${CMAKE_COMMAND} "-Dscripts=${scripts}" -Doutput=script_sources.cpp
                           -P ${PROJECT_SOURCE_DIR}/cmake/EmbedScripts.cmake)

# All that needs no torch. Every way in shares it, and so one SymbolMap.
add_library(shapeprop_core SHARED)
target_link_libraries(shapeprop_core PRIVATE core aten_rules onnx_side report lowerings)
if(SHAPEPROP_PRIVATE_ONNX)
  target_link_options(shapeprop_core PRIVATE LINKER:--no-undefined,--exclude-libs,ALL
                      LINKER:--version-script,${PROJECT_SOURCE_DIR}/cmake/private_onnx.map)
else()
  # A linker with a sysroot does not find our private dependencies through our own search path.
  get_target_property(onnx_library ONNX::onnx LOCATION)
  cmake_path(GET onnx_library PARENT_PATH onnx_folder)
  target_link_options(shapeprop_core INTERFACE LINKER:-rpath-link,${onnx_folder})
endif()

# It links no Python.
add_library(shapeprop SHARED script_sources.cpp)
target_link_libraries(shapeprop PUBLIC shapeprop_core Libtorch::torch PRIVATE jit_passes)
include(Install)

if(SHAPEPROP_PYTHON)
  add_subdirectory(python/binding)
endif()

if(SHAPEPROP_TESTS)
  enable_testing()
  add_subdirectory(test EXCLUDE_FROM_ALL)
  add_subdirectory(benchmarks EXCLUDE_FROM_ALL)
endif()
