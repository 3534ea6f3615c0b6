cmake_minimum_required(VERSION 3.24)
project(print_shapes LANGUAGES CXX)

find_package(shapeprop 0.1 REQUIRED)

add_executable(print_shapes print_shapes.cpp)
target_link_libraries(print_shapes PRIVATE shapeprop::shapeprop)
