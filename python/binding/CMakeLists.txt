find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
# Only torch's own pybind11 knows torch's types. PyPI's torch bundles it; conda-forge's does not.
if(NOT EXISTS ${Libtorch_INCLUDE_DIR}/pybind11)
  find_package(pybind11 CONFIG REQUIRED)
  link_libraries(pybind11::headers)
endif()
set(package ${PROJECT_BINARY_DIR}/python/shapeprop)

# FOLDER is inside the package. That of the modules which link libtorch names its version, so that
# one wheel can hold them for several.
function(shapeprop_module name folder)
  cmake_parse_arguments(PARSE_ARGV 2 module "" "" "SOURCES;LIBRARIES")
  Python_add_library(${name} MODULE WITH_SOABI ${module_SOURCES})
  set_target_properties(${name} PROPERTIES UNITY_BUILD ${SHAPEPROP_UNITY})
  target_link_libraries(${name} PRIVATE shapeprop_core ${module_LIBRARIES})
  target_include_directories(${name} SYSTEM PRIVATE ${Libtorch_INCLUDE_DIR})
  # Glue gains nothing from the optimiser, and compiles much faster without it.
  target_compile_options(${name} PRIVATE -O0)
  file(RELATIVE_PATH core ${package}/${folder} ${package}/lib)
  set_target_properties(${name} PROPERTIES CXX_VISIBILITY_PRESET hidden
                        LIBRARY_OUTPUT_DIRECTORY ${package}/${folder}
                        INSTALL_RPATH "$ORIGIN;$ORIGIN/${core}")
  if(SKBUILD)
    install(TARGETS ${name} LIBRARY DESTINATION ${folder})
  endif()
endfunction()

set(for_torch lib/torch-${Libtorch_RELEASE})
shapeprop_module(_onnx_native . SOURCES onnx_module.cpp inspection.cpp)
shapeprop_module(_signals . SOURCES signals_module.cpp)
shapeprop_module(_native ${for_torch} SOURCES jit_module.cpp export.cpp
                 LIBRARIES shapeprop Libtorch::python)
shapeprop_module(_rules ${for_torch} SOURCES rules_module.cpp LIBRARIES shapeprop)
shapeprop_module(_saved ${for_torch} SOURCES saved_module.cpp
                 LIBRARIES shapeprop nlohmann_json::nlohmann_json)

# What Python must know before it loads any native code.
if(SKBUILD)
  set(library libshapeprop.so)
  set(prefix .)
  install(FILES ${package}/_build.py DESTINATION .)
  install(FILES ../_shapeprop_command.py DESTINATION ${SKBUILD_PLATLIB_DIR})
else()
  set(library ../../../../libshapeprop.so)
  set(prefix ../..)
endif()
file(CONFIGURE OUTPUT ${package}/_build.py CONTENT [[
VERSION = "@PROJECT_VERSION@"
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
