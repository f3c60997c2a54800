find_package(GTest REQUIRED)
find_path(RAPIDCHECK_INCLUDE_DIR rapidcheck.h REQUIRED)
find_library(RAPIDCHECK_LIBRARY rapidcheck REQUIRED)

# Test code is quick to run and slow to optimise.
add_compile_options(-O0 -U_FORTIFY_SOURCE)

file(GLOB unit_sources CONFIGURE_DEPENDS unit/*.cpp)
add_executable(unit-tests ${unit_sources} fuzz/targets.cpp)
set_target_properties(unit-tests PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 20)
target_link_libraries(unit-tests PRIVATE hutch_changes hutch_inspect hutch_gateway hutch_bwrap hutch_runner GTest::gtest_main ${RAPIDCHECK_LIBRARY})

add_executable(library-tests library/library_test.cpp)
target_link_libraries(library-tests PRIVATE hutch::hutch GTest::gtest_main)

add_executable(fail-call tools/fail_call.cpp)
target_link_libraries(fail-call PRIVATE hutch_sys)

# Only clang can link it, but every build compiles it.
add_library(fuzz_entry OBJECT fuzz/entry.cpp)
target_link_libraries(fuzz_entry PRIVATE hutch_sys)
if(HUTCH_SANITIZE MATCHES fuzzer OR sanitizes_core)
  add_executable(fuzzer fuzz/targets.cpp
    ../src/gateway/dns/packets.cpp ../src/gateway/proxy/client_hello.cpp ../src/inspect/mount_table.cpp
    ../src/gateway/ssh/messages.cpp ../src/gateway/credentials/graphql.cpp ../src/gateway/credentials/github_rules.cpp
    ../src/gateway/credentials/scrubbing.cpp ../src/runner/e2b/framing.cpp
    ../src/gateway/packages/installs.cpp ../src/gateway/packages/links.cpp ../src/gateway/packages/listings.cpp
    ../src/gateway/editor/acp_messages.cpp ../src/gateway/editor/ide_messages.cpp ../src/gateway/editor/json_rpc.cpp
    ../src/gateway/credentials/aws_rules.cpp ../src/gateway/credentials/aws_signature.cpp
    ../src/gateway/credentials/github_search.cpp ../src/gateway/mcp/messages.cpp)
  if(sanitizes_core)
    set_target_properties(fuzzer PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  endif()
  target_include_directories(fuzzer PRIVATE ../src)
  target_link_libraries(fuzzer PRIVATE fuzz_entry hutch_bwrap hutch_reader boost_url crypto ${SYSTEM_LDFLAGS} -fsanitize=fuzzer)
endif()

add_executable(library-example ../examples/library/main.cpp)
target_link_libraries(library-example PRIVATE hutch::hutch)
