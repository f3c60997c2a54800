cmake_minimum_required(VERSION 3.22)
project(hutch VERSION 0.2.0 DESCRIPTION "A rootless Linux sandbox for coding agents" LANGUAGES CXX)

option(BUILD_TESTING "Build the tests and benchmarks" ON)
option(HUTCH_WERROR "Treat compiler warnings as errors" OFF)

set(HUTCH_SANITIZE "" CACHE STRING "Sanitizers for a build to test, address,undefined or thread")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "The kind of build" FORCE)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG -D_FORTIFY_SOURCE=2")
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_compile_options(-Wall -Wextra -Wpedantic -Wno-missing-field-initializers
  -fstack-protector-strong -ffunction-sections -fdata-sections
  # g++ 12 raises these on correct string and optional code.
  "$<$<CXX_COMPILER_ID:GNU>:-Wno-restrict;-Wno-maybe-uninitialized;-Wno-subobject-linkage>"
  $<$<BOOL:${HUTCH_WERROR}>:-Werror>)
if(NOT CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  # Checks of text must mean the same on every processor.
  add_compile_options(-fsigned-char)
endif()
add_compile_definitions(HUTCH_VERSION="${PROJECT_VERSION}" _GLIBCXX_ASSERTIONS)

if(HUTCH_SANITIZE)
  include(cmake/sanitize.cmake)
endif()

find_package(Boost 1.81 REQUIRED CONFIG)
find_package(PkgConfig REQUIRED)
find_package(fmt 9 REQUIRED)
# By name, so that the same objects link with either the shared or the static libraries.
pkg_check_modules(SYSTEM REQUIRED openssl>=3 sqlite3>=3.38 zlib)
find_library(STATIC_SSL_LIBRARY libssl.a)
find_path(TOML_INCLUDE_DIR toml++/toml.h REQUIRED)

find_library(SECCOMP_LIBRARY seccomp REQUIRED)
find_library(SODIUM_LIBRARY libsodium.a REQUIRED)
find_library(YAML_LIBRARY libyaml.a REQUIRED)
find_library(VTERM_LIBRARY libvterm.a REQUIRED)

find_program(SCDOC scdoc REQUIRED)

include(cmake/components.cmake)
add_subdirectory(src)
include(cmake/interpreter.cmake)
include(cmake/install.cmake)
include(cmake/package.cmake)
if(BUILD_TESTING)
  add_subdirectory(tests)
  add_subdirectory(bench)
  include(cmake/lint.cmake)
endif()
