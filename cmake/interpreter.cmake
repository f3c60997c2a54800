# The runner carries the code interpreter's server, so that it reaches any sandbox, wherever hutch is installed.
file(GLOB interpreter_files CONFIGURE_DEPENDS share/interpreter/*.py share/interpreter/*.sh)
add_custom_command(OUTPUT interpreter_files.cpp
  COMMAND ${CMAKE_COMMAND} -DDIRECTORY=${PROJECT_SOURCE_DIR}/share/interpreter -DOUTPUT=interpreter_files.cpp
          -P ${PROJECT_SOURCE_DIR}/cmake/embed_interpreter.cmake
  DEPENDS ${interpreter_files} cmake/embed_interpreter.cmake)
add_library(interpreter_files STATIC "${PROJECT_BINARY_DIR}/interpreter_files.cpp")
target_include_directories(interpreter_files PRIVATE src)
target_link_libraries(hutch_runner PUBLIC interpreter_files)
