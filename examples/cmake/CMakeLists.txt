cmake_minimum_required(VERSION 3.24)
project(shapeprop_examples LANGUAGES CXX)

find_package(shapeprop 0.1 REQUIRED)

foreach(example print_shapes export_onnx)
  add_executable(${example} ${example}.cpp)
  target_link_libraries(${example} PRIVATE shapeprop::shapeprop)
endforeach()
