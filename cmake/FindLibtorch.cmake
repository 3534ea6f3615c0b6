# Finds libtorch under Libtorch_ROOT, on CMAKE_PREFIX_PATH, or in the folder Libtorch_HINT.
# Torch's own CMake package would demand a CUDA toolkit for PyPI's default wheel.
#
# Targets: Libtorch::torch, and Libtorch::python for code that binds to torch's Python types.
# Libtorch_RELEASE is the version without its patch level, which does not matter to the ABI.
find_path(Libtorch_INCLUDE_DIR torch/library.h HINTS "${Libtorch_HINT}/include")
foreach(name c10 torch_cpu torch_python)
  find_library(Libtorch_${name} ${name} HINTS "${Libtorch_HINT}/lib")
endforeach()

if(Libtorch_INCLUDE_DIR)
  file(GLOB Libtorch_headers "${Libtorch_INCLUDE_DIR}/torch/headeronly/version.h"
       "${Libtorch_INCLUDE_DIR}/torch/csrc/api/include/torch/version.h")
  set(Libtorch_VERSION "")
  foreach(header IN LISTS Libtorch_headers)
    file(STRINGS "${header}" Libtorch_parts REGEX "^#define TORCH_VERSION_(MAJOR|MINOR|PATCH) ")
    list(TRANSFORM Libtorch_parts REPLACE "[^0-9]" "")
    list(APPEND Libtorch_VERSION ${Libtorch_parts})
  endforeach()
  list(JOIN Libtorch_VERSION . Libtorch_VERSION)
  string(REGEX MATCH "^[0-9]+\\.[0-9]+" Libtorch_RELEASE "${Libtorch_VERSION}")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${Libtorch_headers})
endif()

include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(
  Libtorch
  REQUIRED_VARS Libtorch_torch_cpu Libtorch_c10 Libtorch_INCLUDE_DIR
  VERSION_VAR Libtorch_VERSION
  REASON_FAILURE_MESSAGE "${Libtorch_CURE}")

if(Libtorch_FOUND AND NOT TARGET Libtorch::torch)
  add_library(Libtorch::torch INTERFACE IMPORTED)
  target_include_directories(Libtorch::torch INTERFACE "${Libtorch_INCLUDE_DIR}"
                             "${Libtorch_INCLUDE_DIR}/torch/csrc/api/include")
  target_link_libraries(Libtorch::torch INTERFACE "${Libtorch_torch_cpu}" "${Libtorch_c10}")
  add_library(Libtorch::python INTERFACE IMPORTED)
  target_link_libraries(Libtorch::python INTERFACE Libtorch::torch "${Libtorch_torch_python}")
endif()
