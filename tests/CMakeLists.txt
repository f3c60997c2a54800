find_package(GTest REQUIRED)
find_path(RAPIDCHECK_INCLUDE_DIR rapidcheck.h REQUIRED)
find_library(RAPIDCHECK_LIBRARY rapidcheck REQUIRED)

# Test code is quick to run and slow to optimise.
add_compile_options(-O0 -U_FORTIFY_SOURCE)

file(GLOB unit_sources CONFIGURE_DEPENDS unit/*.cpp)
add_executable(unit-tests ${unit_sources})
set_target_properties(unit-tests PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 20)
target_link_libraries(unit-tests PRIVATE hutch_inspect hutch_gateway hutch_bwrap GTest::gtest_main ${RAPIDCHECK_LIBRARY})

add_executable(library-tests library/library_test.cpp)
target_link_libraries(library-tests PRIVATE hutch::hutch GTest::gtest_main)
