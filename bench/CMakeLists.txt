add_executable(library-bench library.cpp)
target_link_libraries(library-bench PRIVATE hutch::hutch)

add_executable(least-relay least_relay.cpp)
target_link_libraries(least-relay PRIVATE hutch_sys)

set_target_properties(library-bench least-relay PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests")
