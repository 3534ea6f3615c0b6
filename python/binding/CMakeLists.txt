find_package(pybind11 CONFIG REQUIRED)

function(shapeprop_module name source)
  Python_add_library(${name} MODULE WITH_SOABI ${source})
  target_link_libraries(${name} PRIVATE shapeprop pybind11::headers ${ARGN})
  # Glue gains nothing from the optimiser, and compiles much faster without it.
  target_compile_options(${name} PRIVATE -O0)
  set_target_properties(${name} PROPERTIES CXX_VISIBILITY_PRESET hidden
                        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/python/shapeprop)
endfunction()

shapeprop_module(_native jit_module.cpp Libtorch::python)
shapeprop_module(_onnx_native onnx_module.cpp)
shapeprop_module(_rules rules_module.cpp)

# The command of a checkout. An installed package gets its own from pyproject.toml.
file(GENERATE OUTPUT ${PROJECT_BINARY_DIR}/bin/shapeprop
     CONTENT "#!/bin/sh
export PYTHONPATH=\"${PROJECT_SOURCE_DIR}/python:${PROJECT_BINARY_DIR}/python\${PYTHONPATH:+:$PYTHONPATH}\"
exec \"${Python_EXECUTABLE}\" -P -m _shapeprop_command \"$@\"
"
     FILE_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ
                      WORLD_EXECUTE)
