add_executable(library-bench library.cpp)
target_link_libraries(library-bench PRIVATE hutch::hutch)

add_executable(web-server web_server.cpp)
target_link_libraries(web-server PRIVATE hutch_sys)

set_target_properties(library-bench web-server PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests")
