# clang-tidy spends most of its time in the library headers, once for each translation unit. This
# target is never built: it gives scripts/lint the components in a few large units. Clang's analyzer
# looks into the files that a unit includes only if the unit's name starts with UnifiedSource.
set(lint_units "")
foreach(group IN ITEMS "sys;rules;git;plan;ipc;config;settings;planner;client"
                       "sandbox;images;mounts;supervisor;inspect;cli;bwrap" "changes;hazards;reader" "http;gateway" "runner"
                       "../tests/unit")
  string(REGEX MATCH "[a-z]+" name "${group}")
  list(TRANSFORM group REPLACE ".+" "src/\\0/*.cpp")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${group})
  if(name STREQUAL tests)
    list(APPEND sources "${PROJECT_SOURCE_DIR}/tests/fuzz/targets.cpp")
  endif()
  list(FILTER sources EXCLUDE REGEX "/src/[a-z]+/main\\.cpp$")
  list(TRANSFORM sources REPLACE ".+" "#include \"\\0\"\n")
  string(JOIN "" text ${sources})
  file(CONFIGURE OUTPUT "lint/UnifiedSource-${name}.cpp" CONTENT "${text}")
  list(APPEND lint_units "${PROJECT_BINARY_DIR}/lint/UnifiedSource-${name}.cpp")
endforeach()
add_library(all_components OBJECT EXCLUDE_FROM_ALL ${lint_units})
target_include_directories(all_components PRIVATE src include)
target_compile_definitions(all_components PRIVATE $<TARGET_PROPERTY:hutch_config,COMPILE_DEFINITIONS>)
