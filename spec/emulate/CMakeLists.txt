# Programs that use the stand-ins as they would NVIDIA's libraries. They need no toolkit.
include_directories(${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/spec/c)

# RPATH, unlike RUNPATH, wins over an LD_LIBRARY_PATH that leads to NVIDIA's driver.
add_executable(standin_test standin_test.c)
target_link_libraries(standin_test PRIVATE standin)
target_link_options(standin_test PRIVATE LINKER:--disable-new-dtags)
add_test(NAME standin_test COMMAND standin_test)

add_executable(program program.c)
target_compile_options(program PRIVATE -g -O0)
target_link_libraries(program PRIVATE runtime_13 standin Threads::Threads)

add_library(c_library MODULE c_library.c)
target_include_directories(c_library SYSTEM PRIVATE ${LUA_INCLUDE_DIR})
target_compile_options(c_library PRIVATE -g -O0)
target_link_libraries(c_library PRIVATE runtime_13)
set_target_properties(program c_library PROPERTIES PREFIX ""
                      INTERPROCEDURAL_OPTIMIZATION_RELEASE OFF)

add_executable(host_access host_access.c)
target_compile_options(host_access PRIVATE -g -O0)
target_link_libraries(host_access PRIVATE runtime_13 standin Threads::Threads)
set_target_properties(host_access PROPERTIES INTERPROCEDURAL_OPTIMIZATION_RELEASE OFF)
