add_executable(pool_bench pool_bench.c)
target_link_libraries(pool_bench PRIVATE gpumem_core)
