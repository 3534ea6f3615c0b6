# Finds libtorch, nlohmann_json, and ONNX with its protobuf, which are `onnx_libraries`.

find_package(Python REQUIRED COMPONENTS Interpreter OPTIONAL_COMPONENTS Development.Module)

# The folder of a Python package, or nothing. Further arguments are options of the interpreter.
function(python_package_folder package result)
  execute_process(
    COMMAND "${Python_EXECUTABLE}" ${ARGN} -c
            "import importlib.util as u; print(u.find_spec('${package}').submodule_search_locations[0])"
    OUTPUT_VARIABLE folder OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  set(${result} "${folder}" PARENT_SCOPE)
endfunction()

# pip hides the user's packages from a build through PYTHONPATH, which -E ignores.
python_package_folder(torch Libtorch_HINT -E)
set(Libtorch_CURE "shapeprop is compiled against the torch that will load it. Install torch 2.13 \
or 2.14 first. If it is installed, set the environment variable Libtorch_ROOT to the folder that \
this prints: python -c \"print(*__import__('torch').__path__)\"")
find_package(Libtorch 2.13 REQUIRED)
if(Libtorch_VERSION VERSION_GREATER_EQUAL 2.15)
  message(WARNING "shapeprop is tested with torch 2.13 and 2.14, not ${Libtorch_VERSION}")
endif()

find_package(nlohmann_json CONFIG REQUIRED)

if(SHAPEPROP_PRIVATE_ONNX)
  include(PrivateOnnx)
  set(onnx_libraries private_onnx)
else()
  find_package(Protobuf CONFIG REQUIRED)
  find_package(ONNX CONFIG REQUIRED)
  set(onnx_libraries ONNX::onnx ONNX::onnx_proto protobuf::libprotobuf)
endif()

if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  find_package(fmt CONFIG REQUIRED)
  link_libraries($<BUILD_INTERFACE:fmt::fmt-header-only>)
  include_directories(SYSTEM ${PROJECT_SOURCE_DIR}/cmake/compat)
endif()
