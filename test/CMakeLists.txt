find_package(GTest CONFIG REQUIRED)
add_custom_target(tests)

# One program for each folder.
function(shapeprop_test folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  add_executable(${folder}_test ${sources})
  target_compile_options(${folder}_test PRIVATE -O0)
  target_link_libraries(${folder}_test PRIVATE shapeprop GTest::gtest_main ${ARGN})
  add_test(NAME ${folder} COMMAND ${folder}_test --gtest_brief=1)
  add_dependencies(tests ${folder}_test)
endfunction()

shapeprop_test(expr)
shapeprop_test(shape)
shapeprop_test(rules)
shapeprop_test(export ONNX::onnx ONNX::onnx_proto protobuf::libprotobuf)

# Built as the passes are, so that it can use their precompiled header.
add_library(jit_harness OBJECT passes/harness/jit_support.cpp passes/harness/trial.cpp)
target_link_libraries(jit_harness PRIVATE Libtorch::torch nlohmann_json::nlohmann_json)
target_precompile_headers(jit_harness REUSE_FROM jit_passes)
shapeprop_test(passes jit_harness)
target_sources(passes_test PRIVATE passes/harness/generator.cpp passes/harness/witness.cpp)
