add_executable(pool_bench pool_bench.c)
target_link_libraries(pool_bench PRIVATE gpumem_core)

# SQLite is only this benchmark's peer, so the build does without it.
find_package(SQLite3 QUIET)
if(SQLite3_FOUND)
  add_executable(cache_bench cache_bench.c)
  target_link_libraries(cache_bench PRIVATE gpumem_core SQLite::SQLite3)
endif()
