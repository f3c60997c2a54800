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
file(CONFIGURE OUTPUT boost_json.cpp CONTENT "#include <boost/json/src.hpp>\n")
add_library(boost_json STATIC "${generated}/boost_json.cpp")
target_link_libraries(boost_json PUBLIC Boost::headers)

hutch_component(sys)
target_sources(hutch_sys PRIVATE "${generated}/filters.cpp")

hutch_component(protocol USES sys)
target_link_libraries(hutch_protocol PUBLIC boost_json)

hutch_component(policy USES protocol)
target_sources(hutch_policy PRIVATE "${generated}/profiles.cpp")
# Without streams, whose locales would add to the memory of every sandbox.
target_compile_definitions(hutch_policy PRIVATE TOML_ENABLE_FORMATTERS=0 TOML_FLOAT_CHARCONV=1)

hutch_component(sandbox USES protocol)
hutch_component(draft USES protocol)
hutch_component(engine USES protocol)
hutch_component(supervisor USES sandbox draft engine)
hutch_component(inspect USES policy supervisor)
hutch_component(cli USES inspect)
hutch_executable(hutch cli bin STATIC)
add_executable(write_manuals manuals/write_manuals.cpp manuals/completions.cpp)
target_link_libraries(write_manuals PRIVATE hutch_cli hutch_bwrap)
hutch_component(bwrap USES supervisor)
hutch_executable(hutch-bwrap bwrap bin STATIC)

file(CONFIGURE OUTPUT boost_url.cpp CONTENT "#include <boost/url/src.hpp>\n")
add_library(boost_url STATIC "${generated}/boost_url.cpp")
target_link_libraries(boost_url PUBLIC Boost::headers)

hutch_component(gateway USES protocol)
target_link_libraries(hutch_gateway PUBLIC boost_url OpenSSL::SSL)
hutch_executable(hutch-gateway gateway libexec/hutch)

hutch_component(client USES protocol)
target_include_directories(hutch_client PUBLIC "${PROJECT_SOURCE_DIR}/include")
add_library(hutch SHARED $<TARGET_OBJECTS:hutch_client>)
add_library(hutch::hutch ALIAS hutch)
target_link_libraries(hutch PRIVATE hutch_protocol)
target_link_options(hutch PRIVATE LINKER:--exclude-libs,ALL LINKER:--gc-sections)
target_include_directories(hutch INTERFACE "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>" $<INSTALL_INTERFACE:include>)
target_compile_features(hutch INTERFACE cxx_std_20)
set_target_properties(hutch PROPERTIES
  LINKER_LANGUAGE CXX VERSION ${PROJECT_VERSION} SOVERSION 0 LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")

hutch_component(runner USES client)
target_link_libraries(hutch_runner PUBLIC boost_url SQLite::SQLite3 OpenSSL::Crypto ${NATS_LIBRARY})
set_target_properties(hutch_runner PROPERTIES UNITY_BUILD_BATCH_SIZE 20)
hutch_executable(hutch-runner runner libexec/hutch)
