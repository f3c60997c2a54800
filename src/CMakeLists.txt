set(generated "${CMAKE_CURRENT_BINARY_DIR}")

add_executable(compile_filters filters/compile_filters.cpp)
target_link_libraries(compile_filters PRIVATE ${SECCOMP_LIBRARY})
add_custom_command(OUTPUT filters.cpp COMMAND compile_filters filters.cpp DEPENDS compile_filters)

file(GLOB profiles CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/profiles/*.toml")
add_custom_command(OUTPUT profiles.cpp
  COMMAND ${CMAKE_COMMAND} -DDIRECTORY=${PROJECT_SOURCE_DIR}/profiles -DOUTPUT=profiles.cpp
          -P ${PROJECT_SOURCE_DIR}/cmake/embed_profiles.cmake
  DEPENDS ${profiles} ${PROJECT_SOURCE_DIR}/cmake/embed_profiles.cmake)

# Header-only libraries, each compiled once.
foreach(library json url)
  file(CONFIGURE OUTPUT boost_${library}.cpp CONTENT "#include <boost/${library}/src.hpp>\n")
  add_library(boost_${library} STATIC "${generated}/boost_${library}.cpp")
  target_link_libraries(boost_${library} PUBLIC Boost::headers)
endforeach()
file(CONFIGURE OUTPUT toml.cpp CONTENT "#define TOML_IMPLEMENTATION\n#include <toml++/toml.h>\n")
add_library(toml STATIC "${generated}/toml.cpp")
# Like a key's parts, nested values cost stack.
target_compile_definitions(toml PUBLIC TOML_HEADER_ONLY=0 TOML_FLOAT_CHARCONV=1 TOML_MAX_NESTED_VALUES=64)

hutch_component(sys)
target_sources(hutch_sys PRIVATE "${generated}/filters.cpp")
target_link_libraries(hutch_sys PUBLIC fmt::fmt-header-only)
# It keeps locales out of the static programs.
target_compile_definitions(hutch_sys PUBLIC "FMT_STATIC_THOUSANDS_SEPARATOR=','")

hutch_component(rules USES sys)
hutch_component(git USES sys)
hutch_component(plan USES rules)
target_link_libraries(hutch_plan PUBLIC boost_json)
hutch_component(ipc USES plan)

hutch_component(config USES plan)
target_sources(hutch_config PRIVATE "${generated}/profiles.cpp")
target_link_libraries(hutch_config PUBLIC toml)
hutch_component(settings USES config)
hutch_component(planner USES settings git)

hutch_component(sandbox USES ipc)
hutch_component(history USES ipc)
hutch_component(images USES ipc)
hutch_component(protect USES sandbox history git)
hutch_component(supervisor USES protect images settings)
hutch_component(inspect USES planner supervisor)
hutch_component(cli USES inspect)
hutch_executable(hutch cli bin STATIC)
add_executable(write_manuals manuals/write_manuals.cpp manuals/completions.cpp)
target_link_libraries(write_manuals PRIVATE hutch_cli hutch_bwrap)
hutch_component(bwrap USES supervisor)
hutch_executable(hutch-bwrap bwrap bin STATIC)

hutch_component(http USES sys)
target_link_libraries(hutch_http PUBLIC boost_url OpenSSL::SSL)
hutch_component(gateway USES http ipc)
hutch_executable(hutch-gateway gateway libexec/hutch)

hutch_component(client USES ipc)
target_include_directories(hutch_client PUBLIC "${PROJECT_SOURCE_DIR}/include")
add_library(hutch SHARED $<TARGET_OBJECTS:hutch_client>)
add_library(hutch::hutch ALIAS hutch)
target_link_libraries(hutch PRIVATE hutch_ipc)
target_link_options(hutch PRIVATE LINKER:--exclude-libs,ALL LINKER:--gc-sections)
target_include_directories(hutch INTERFACE "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>" $<INSTALL_INTERFACE:include>)
target_compile_features(hutch INTERFACE cxx_std_20)
set_target_properties(hutch PROPERTIES
  LINKER_LANGUAGE CXX VERSION ${PROJECT_VERSION} SOVERSION 0 LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")

hutch_component(runner USES client http)
target_link_libraries(hutch_runner PUBLIC SQLite::SQLite3 ${NATS_LIBRARY})
hutch_executable(hutch-runner runner libexec/hutch)
