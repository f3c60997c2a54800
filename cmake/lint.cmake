# clang-tidy spends most of its time in the library headers, once for each translation unit. This
# target is never built: it gives scripts/lint all the components as a single unit.
file(GLOB component_sources CONFIGURE_DEPENDS src/*/*.cpp)
list(FILTER component_sources EXCLUDE REGEX "/src/(filters/.*|manuals/.*|[a-z]+/main\\.cpp)$")
add_library(all_components OBJECT EXCLUDE_FROM_ALL ${component_sources})
set_target_properties(all_components PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_include_directories(all_components PRIVATE src include)
target_compile_definitions(all_components PRIVATE $<TARGET_PROPERTY:hutch_policy,COMPILE_DEFINITIONS>)
