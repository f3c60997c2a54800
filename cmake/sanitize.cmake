# The builds of scripts/test-sanitized and scripts/fuzz. No other build reads this file.
set(CMAKE_CXX_FLAGS_RELEASE "-O0 -fsanitize=${HUTCH_SANITIZE} -fno-sanitize-recover=all")

if(HUTCH_SANITIZE STREQUAL thread)
  # A race must end the program, and the helpers get no environment to say so. Asio's fences draw the warning.
  add_library(halt_on_race OBJECT tests/tools/halt_on_race.cpp)
  link_libraries($<TARGET_OBJECTS:halt_on_race>)
  add_compile_options(-Wno-tsan)
endif()

# hutch and the engine are sanitized with clang, which takes half the time of g++.
if(HUTCH_SANITIZE STREQUAL "address,undefined" AND CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  set(sanitizes_core ON)
  # Only g++ defines this itself.
  add_compile_definitions(__SANITIZE_ADDRESS__)
  # With a precompiled header, clang raises this inside g++ 12's own library.
  add_compile_options(-Wno-deprecated-declarations)
  # The check of a vptr opens a pipe, which a reader may not.
  add_compile_options(-fno-sanitize=vptr "-fsanitize-ignorelist=${CMAKE_CURRENT_LIST_DIR}/unsanitized.txt")

  add_library(keep_reports OBJECT tests/tools/keep_reports.cpp)
  target_compile_options(keep_reports PRIVATE -fno-sanitize=all)

  file(CONFIGURE OUTPUT common_headers.cpp CONTENT "")
  add_library(common_headers OBJECT "${PROJECT_BINARY_DIR}/common_headers.cpp")
  target_precompile_headers(common_headers PRIVATE <algorithm> <chrono> <functional> <list> <map> <memory> <optional>
    <ranges> <set> <span> <string> <thread> <variant> <vector> <boost/json.hpp>)
endif()
