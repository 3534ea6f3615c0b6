find_package(GTest CONFIG REQUIRED)
add_custom_target(tests)

# One program for each folder.
function(shapeprop_test folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  add_executable(${folder}_test ${sources})
  shapeprop_compile_by_folder(${folder}_test)
  target_compile_options(${folder}_test PRIVATE -O0)
  target_link_libraries(${folder}_test PRIVATE shapeprop_core GTest::gtest_main ${ARGN})
  add_test(NAME ${folder} COMMAND ${folder}_test --gtest_brief=1)
  add_dependencies(tests ${folder}_test)
endfunction()

shapeprop_test(expr)
shapeprop_test(shape)
shapeprop_test(rules)
shapeprop_test(export ${onnx_libraries})

# Built as the passes are, so that it can use their precompiled header.
add_library(jit_harness OBJECT passes/harness/jit_support.cpp passes/harness/trial.cpp)
target_link_libraries(jit_harness PRIVATE Libtorch::torch nlohmann_json::nlohmann_json)
target_precompile_headers(jit_harness REUSE_FROM jit_passes)
shapeprop_test(passes shapeprop jit_harness)
target_sources(passes_test PRIVATE passes/harness/generator.cpp passes/harness/witness.cpp)

add_library(cmake_example OBJECT ../examples/cmake/print_shapes.cpp
                                 ../examples/cmake/export_onnx.cpp)
target_link_libraries(cmake_example PRIVATE Libtorch::torch nlohmann_json::nlohmann_json)
target_precompile_headers(cmake_example REUSE_FROM jit_passes)
add_dependencies(tests cmake_example)

# Only clang can link these: see scripts/checks/fuzz. They need no libtorch.
function(shapeprop_fuzzer name)
  add_executable(${name}_fuzzer fuzz/${name}_fuzzer.cpp)
  target_link_libraries(${name}_fuzzer PRIVATE core ${ARGN})
  target_link_options(${name}_fuzzer PRIVATE -fsanitize=fuzzer)
endfunction()

shapeprop_fuzzer(expr)
shapeprop_fuzzer(spec)
shapeprop_fuzzer(onnx onnx_side ${onnx_libraries})
target_sources(onnx_fuzzer PRIVATE fuzz/onnx_mutator.cpp)

if(SHAPEPROP_FUZZ)
  foreach(layer core onnx_side)
    target_compile_options(${layer} PRIVATE -O1 -fsanitize=fuzzer-no-link)
  endforeach()
endif()
