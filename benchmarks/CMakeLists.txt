find_package(benchmark CONFIG QUIET)
if(NOT benchmark_FOUND)
  return()
endif()

# Built as the passes are, so that it can use their precompiled header.
add_library(pass_benchmarks OBJECT pass_benchmark.cpp)
target_include_directories(pass_benchmarks PRIVATE $<TARGET_PROPERTY:benchmark::benchmark,INTERFACE_INCLUDE_DIRECTORIES>)
target_link_libraries(pass_benchmarks PRIVATE Libtorch::torch nlohmann_json::nlohmann_json)
target_precompile_headers(pass_benchmarks REUSE_FROM jit_passes)

add_executable(microbenchmarks algebra_benchmark.cpp)
target_link_libraries(microbenchmarks PRIVATE pass_benchmarks shapeprop benchmark::benchmark_main)
