# The target private_onnx: ONNX's messages and schemas, from the C++ sources in its Python package.
# They use protobuf's lite runtime, which has no registry in which two copies of ONNX could meet.

find_package(Protobuf MODULE REQUIRED)
python_package_folder(onnx onnx_package)
if(NOT EXISTS "${onnx_package}/defs/schema.cc")
  message(FATAL_ERROR "ONNX's C++ sources are missing: ${Python_EXECUTABLE} -m pip install onnx")
endif()

# A copy keeps the rest of site-packages off the include path.
set(onnx_root ${PROJECT_BINARY_DIR}/private_onnx)
file(COPY "${onnx_package}/" DESTINATION ${onnx_root}/onnx FILES_MATCHING
     REGEX "\\.(h|cc|proto)$" REGEX "/(backend|test)$" EXCLUDE)

set(onnx_protos onnx/onnx-ml onnx/onnx-operators-ml onnx/onnx-data)
list(TRANSFORM onnx_protos PREPEND ${onnx_root}/)
list(TRANSFORM onnx_protos APPEND .pb.cc OUTPUT_VARIABLE onnx_messages)
list(TRANSFORM onnx_protos APPEND .proto)
add_custom_command(
  OUTPUT ${onnx_messages} DEPENDS ${onnx_protos}
  COMMAND protobuf::protoc -I${onnx_root} --cpp_out=lite:${onnx_root} ${onnx_protos})

file(GLOB_RECURSE onnx_schemas ${onnx_root}/onnx/*.cc)
list(FILTER onnx_schemas EXCLUDE REGEX "\\.pb\\.cc$|/cpp2py_export\\.cc$")
# They serve only operators without a rule, and the optimiser would triple their build time.
set_source_files_properties(${onnx_schemas} PROPERTIES COMPILE_OPTIONS -O0)

add_library(private_onnx STATIC ${onnx_messages} ${onnx_schemas})
target_include_directories(private_onnx SYSTEM PUBLIC ${onnx_root})
target_compile_definitions(private_onnx PUBLIC ONNX_ML=1 ONNX_NAMESPACE=onnx ONNX_USE_LITE_PROTO=1
                                               __ONNX_NO_DOC_STRINGS)
target_compile_options(private_onnx PRIVATE -w)
target_link_libraries(private_onnx PUBLIC protobuf::libprotobuf-lite)
