find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
# Only torch's own pybind11 knows torch's types. PyPI's torch bundles it; conda-forge's does not.
if(NOT EXISTS ${Libtorch_INCLUDE_DIR}/pybind11)
  find_package(pybind11 CONFIG REQUIRED)
  link_libraries(pybind11::headers)
endif()
set(package ${PROJECT_BINARY_DIR}/python/shapeprop)

function(shapeprop_module name source)
  Python_add_library(${name} MODULE WITH_SOABI ${source})
  target_link_libraries(${name} PRIVATE shapeprop_core ${ARGN})
  target_include_directories(${name} SYSTEM PRIVATE ${Libtorch_INCLUDE_DIR})
  # Glue gains nothing from the optimiser, and compiles much faster without it.
  target_compile_options(${name} PRIVATE -O0)
  set_target_properties(${name} PROPERTIES CXX_VISIBILITY_PRESET hidden
                        LIBRARY_OUTPUT_DIRECTORY ${package} INSTALL_RPATH $ORIGIN/lib)
  if(SKBUILD)
    install(TARGETS ${name} LIBRARY DESTINATION .)
  endif()
endfunction()

shapeprop_module(_native jit_module.cpp shapeprop Libtorch::python)
target_sources(_native PRIVATE export.cpp)
shapeprop_module(_onnx_native onnx_module.cpp)
target_sources(_onnx_native PRIVATE inspection.cpp)
shapeprop_module(_rules rules_module.cpp shapeprop)
shapeprop_module(_signals signals_module.cpp)

# What Python must know before it loads any native code.
if(SKBUILD)
  set(library lib/libshapeprop.so)
  set(prefix .)
  install(FILES ${package}/_build.py DESTINATION .)
  install(FILES ../_shapeprop_command.py DESTINATION ${SKBUILD_PLATLIB_DIR})
else()
  set(library ../../libshapeprop.so)
  set(prefix ../..)
endif()
file(CONFIGURE OUTPUT ${package}/_build.py CONTENT [[
VERSION = "@PROJECT_VERSION@"
TORCH_VERSION = "@Libtorch_VERSION@"
LIBRARY = "@library@"
CMAKE_PREFIX = "@prefix@"
]])

# The command of a checkout. An installed package gets its own from pyproject.toml.
file(GENERATE OUTPUT ${PROJECT_BINARY_DIR}/bin/shapeprop
     CONTENT "#!/bin/sh
export PYTHONPATH=\"${PROJECT_SOURCE_DIR}/python:${PROJECT_BINARY_DIR}/python\${PYTHONPATH:+:$PYTHONPATH}\"
exec \"${Python_EXECUTABLE}\" -P -m _shapeprop_command \"$@\"
"
     FILE_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ
                      WORLD_EXECUTE)
