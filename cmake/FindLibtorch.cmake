# Finds the libtorch of the torch that Python imports, whether from conda-forge or from PyPI.
# Torch's own CMake package would demand a CUDA toolkit for PyPI's default wheel.
#
# Targets: Libtorch::torch, and Libtorch::python for code that binds to torch's Python types.
execute_process(
  COMMAND "${Python_EXECUTABLE}" -c
          "import importlib.util as u; print(u.find_spec('torch').submodule_search_locations[0])"
  OUTPUT_VARIABLE torch_package OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)

find_path(Libtorch_INCLUDE_DIR torch/library.h HINTS "${torch_package}/include")
foreach(name c10 torch_cpu torch_python)
  find_library(Libtorch_${name} ${name} HINTS "${torch_package}/lib")
endforeach()

include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(Libtorch REQUIRED_VARS Libtorch_torch_cpu Libtorch_c10
                                                         Libtorch_INCLUDE_DIR)

if(Libtorch_FOUND AND NOT TARGET Libtorch::torch)
  add_library(Libtorch::torch INTERFACE IMPORTED)
  target_include_directories(Libtorch::torch INTERFACE "${Libtorch_INCLUDE_DIR}"
                             "${Libtorch_INCLUDE_DIR}/torch/csrc/api/include")
  target_link_libraries(Libtorch::torch INTERFACE "${Libtorch_torch_cpu}" "${Libtorch_c10}")
  add_library(Libtorch::python INTERFACE IMPORTED)
  target_link_libraries(Libtorch::python INTERFACE Libtorch::torch "${Libtorch_torch_python}")
endif()
