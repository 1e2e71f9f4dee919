# What bench/run.lua starts and loads. RMM's side is C++, and tools/bench.sh builds it.
add_executable(allocator_side sides/allocator.c sides/workload.c)
target_link_libraries(allocator_side PRIVATE gpumem_core)

add_executable(cache_side sides/cache.c)
target_link_libraries(cache_side PRIVATE gpumem_core)
find_package(SQLite3 QUIET)
if(SQLite3_FOUND)
  target_compile_definitions(cache_side PRIVATE WITH_SQLITE)
  target_link_libraries(cache_side PRIVATE SQLite::SQLite3)
endif()

add_library(bench_support MODULE support.c)
target_include_directories(bench_support PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_include_directories(bench_support SYSTEM PRIVATE ${LUA_INCLUDE_DIR})
target_compile_options(bench_support PRIVATE -fno-plt -fno-tree-vectorize)
target_link_libraries(bench_support PRIVATE m)
set_target_properties(bench_support PROPERTIES PREFIX "")

add_custom_target(benchmarks DEPENDS gpumem allocator_side cache_side bench_support)
