# The libraries, their headers and their CMake package. In a wheel the prefix is the Python package,
# and what links libtorch lies in a folder for each version of torch.

include(CMakePackageConfigHelpers)
set(package_folder lib/cmake/shapeprop)
set(torch_name torch-${Libtorch_RELEASE})

if(SKBUILD)
  set(installed_torch "\${PACKAGE_PREFIX_DIR}/../torch")
  set(library_folder lib/${torch_name})
  set_target_properties(shapeprop PROPERTIES INSTALL_RPATH $ORIGIN/..)
else()
  cmake_path(GET Libtorch_INCLUDE_DIR PARENT_PATH installed_torch)
  set(library_folder lib)
  set_target_properties(shapeprop PROPERTIES INSTALL_RPATH $ORIGIN)
  set_target_properties(shapeprop shapeprop_core PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
endif()

set_target_properties(shapeprop_core PROPERTIES EXPORT_NAME core)
target_compile_features(shapeprop_core INTERFACE cxx_std_20)
target_include_directories(shapeprop_core INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)
install(TARGETS shapeprop_core EXPORT shapeprop-targets LIBRARY DESTINATION lib
        INCLUDES DESTINATION include/shapeprop)
install(TARGETS shapeprop EXPORT shapeprop-targets LIBRARY DESTINATION ${library_folder})
install(DIRECTORY csrc passes export DESTINATION include/shapeprop FILES_MATCHING PATTERN *.h
        PATTERN proto EXCLUDE)
install(EXPORT shapeprop-targets NAMESPACE shapeprop:: DESTINATION ${package_folder}/${torch_name})

string(REGEX MATCH "^[0-9]+" compiler_major "${CMAKE_CXX_COMPILER_VERSION}")
if(SKBUILD)
  set(compiler_to_use g++-${compiler_major})
else()
  set(compiler_to_use ${CMAKE_CXX_COMPILER})
endif()
configure_package_config_file(cmake/shapeprop-config.cmake.in shapeprop-config.cmake
                              INSTALL_DESTINATION ${package_folder})
write_basic_package_version_file(shapeprop-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/shapeprop-config.cmake
              ${PROJECT_BINARY_DIR}/shapeprop-config-version.cmake cmake/FindLibtorch.cmake
        DESTINATION ${package_folder})

# The build folder is a package too, for projects that use a checkout.
export(EXPORT shapeprop-targets NAMESPACE shapeprop:: FILE ${torch_name}/shapeprop-targets.cmake)
configure_file(cmake/FindLibtorch.cmake . COPYONLY)
