# hutch_component(NAME [USES component...]) makes a library of src/NAME.
# It can include only the headers of the components that it uses: each one's include directory
# holds nothing but a link to its own folder.
function(hutch_component name)
  cmake_parse_arguments(ARG "" "" "USES" ${ARGN})
  set(folder "${PROJECT_SOURCE_DIR}/src/${name}")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS "${folder}/*.cpp")
  list(REMOVE_ITEM sources "${folder}/main.cpp")
  add_library(hutch_${name} STATIC ${sources})
  # Parsing the library headers once for many files more than halves the build.
  set_target_properties(hutch_${name} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 14)
  if(sanitizes_core)
    # There the time goes into the libraries' templates, once for each unit.
    set_target_properties(hutch_${name} PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
    target_precompile_headers(hutch_${name} REUSE_FROM common_headers)
  endif()

  set(headers "${PROJECT_BINARY_DIR}/headers/${name}")
  file(MAKE_DIRECTORY "${headers}")
  file(CREATE_LINK "${folder}" "${headers}/${name}" SYMBOLIC)
  target_include_directories(hutch_${name} PUBLIC "$<BUILD_INTERFACE:${headers}>")
  list(TRANSFORM ARG_USES PREPEND hutch_)
  target_link_libraries(hutch_${name} PUBLIC ${ARG_USES})
endfunction()

# hutch_executable(NAME COMPONENT DIRECTORY [STATIC]) builds src/COMPONENT/main.cpp, at the same
# place in the build tree as in an install.
function(hutch_executable name component directory)
  add_executable(${name}-program "${PROJECT_SOURCE_DIR}/src/${component}/main.cpp")
  target_link_libraries(${name}-program PRIVATE hutch_${component})
  set_target_properties(${name}-program PROPERTIES
    OUTPUT_NAME ${name} RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/${directory}")
  target_link_options(${name}-program PRIVATE LINKER:--gc-sections LINKER:-z,relro,-z,now)
  if(sanitizes_core)
    # ASan can't be in a static program.
    target_link_libraries(${name}-program PRIVATE keep_reports)
  elseif("STATIC" IN_LIST ARGN)
    # The dynamic loader would cost more than a millisecond of every launch.
    target_link_options(${name}-program PRIVATE -static-pie)
  endif()
  install(TARGETS ${name}-program DESTINATION ${directory})
endfunction()

# hutch_standalone_helper(COMPONENT) builds the tarball's copy of a helper, which needs no library on the host. An
# install has the other, so that the distribution's updates to OpenSSL reach it.
function(hutch_standalone_helper component)
  set(target ${component}-standalone)
  add_executable(${target} "${PROJECT_SOURCE_DIR}/src/${component}/main.cpp")
  target_compile_definitions(${target} PRIVATE HUTCH_STANDALONE)
  target_link_libraries(${target} PRIVATE hutch_${component} ${SYSTEM_STATIC_LDFLAGS})
  target_link_options(${target} PRIVATE -static-pie -s LINKER:--gc-sections LINKER:-z,relro,-z,now LINKER:--no-warnings)
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME hutch-${component} RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/standalone")
endfunction()
