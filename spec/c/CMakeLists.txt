# The C tests, and the programs and libraries that the specs use.

function(add_c_test name)
  add_executable(${name} ${name}.c ${ARGN})
  target_link_libraries(${name} PRIVATE gpumem_core)
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 300)
endfunction()

# Checks our declarations of one of NVIDIA's interfaces against a toolkit, and skips without one.
set(GPUMEM_CUDA_ROOT "" CACHE PATH "A CUDA toolkit to check our declarations against")
function(add_declarations_test name)
  add_c_test(${name})
  if(GPUMEM_CUDA_ROOT)
    find_file(cuda_stub libcuda.so PATHS ${GPUMEM_CUDA_ROOT} PATH_SUFFIXES lib64/stubs lib/stubs
              NO_DEFAULT_PATH REQUIRED)
    target_include_directories(${name} SYSTEM PRIVATE ${GPUMEM_CUDA_ROOT}/include)
    target_compile_definitions(${name} PRIVATE GPUMEM_CUDA_ROOT="${GPUMEM_CUDA_ROOT}"
                               GPUMEM_CUDA_STUB="${cuda_stub}")
    unset(cuda_stub CACHE)
  endif()
endfunction()

# Every NAME_test.c is a test. Those of the interpreter share a harness.
file(GLOB ptx_harness CONFIGURE_DEPENDS ptx_harness.c)
file(GLOB test_sources CONFIGURE_DEPENDS *_test.c)
foreach(source IN LISTS test_sources)
  get_filename_component(name ${source} NAME_WE)
  if(name MATCHES "^ptx_")
    add_c_test(${name} ${ptx_harness})
  else()
    add_c_test(${name})
  endif()
endforeach()
target_sources(pool_model_test PRIVATE pool_invariants.c)
target_link_options(warm_path_test PRIVATE LINKER:--wrap=malloc,--wrap=calloc,--wrap=realloc)

# growth_test counts the basic blocks that its own copies of these run.
file(GLOB_RECURSE counted_sources CONFIGURE_DEPENDS ../../src/sim/*.c ../../src/memory/pool/*.c)
add_library(counted OBJECT ${counted_sources} ../../src/base/map.c ../../src/base/tree.c
            ../../src/memory/async.c ../../src/memory/uses.c)
target_compile_options(counted PRIVATE -fsanitize-coverage=trace-pc)
target_link_libraries(counted PRIVATE gpumem_core)
target_link_libraries(growth_test PRIVATE counted)
set_target_properties(counted growth_test PROPERTIES INTERPROCEDURAL_OPTIMIZATION_RELEASE OFF)

file(GLOB declaration_sources CONFIGURE_DEPENDS *_declarations.c)
foreach(source IN LISTS declaration_sources)
  get_filename_component(name ${source} NAME_WE)
  add_declarations_test(${name})
endforeach()

find_library(LUA_LIBRARY NAMES lua5.4 lua-5.4 lua54 lua REQUIRED)
add_executable(lua_host lua_host.c)
target_include_directories(lua_host SYSTEM PRIVATE ${LUA_INCLUDE_DIR})
target_link_libraries(lua_host PRIVATE ${LUA_LIBRARY})
set_target_properties(lua_host PROPERTIES ENABLE_EXPORTS ON)

add_library(spec_hooks MODULE hooks.c)
target_include_directories(spec_hooks SYSTEM PRIVATE ${LUA_INCLUDE_DIR})
target_link_libraries(spec_hooks PRIVATE gpumem_alloc gpumem_headers)
set_target_properties(spec_hooks PROPERTIES PREFIX "" OUTPUT_NAME gpumem_spec_hooks
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/lua/5.4)

add_library(range_flock MODULE range_flock.c)

add_library(fake_libcuda MODULE fake_libcuda.c)
target_include_directories(fake_libcuda PRIVATE ${PROJECT_SOURCE_DIR}/src)
set_target_properties(fake_libcuda PROPERTIES OUTPUT_NAME cuda SUFFIX .so.1
                      LIBRARY_OUTPUT_DIRECTORY fake)

# The sparse one lacks some optional calls.
foreach(name contrary sparse)
  add_library(${name}_libcuda MODULE contrary_libcuda.c)
  target_include_directories(${name}_libcuda PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_compile_definitions(${name}_libcuda PRIVATE STANDIN_PATH="$<TARGET_FILE:standin>")
  target_link_libraries(${name}_libcuda PRIVATE ${CMAKE_DL_LIBS})
  add_dependencies(${name}_libcuda standin)
  set_target_properties(${name}_libcuda PROPERTIES OUTPUT_NAME cuda SUFFIX .so.1
                        LIBRARY_OUTPUT_DIRECTORY ${name})
endforeach()
target_link_options(sparse_libcuda PRIVATE
                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/sparse_libcuda.map)

# Fuzz targets are compiled in every developer build, so that they cannot rot; ./run fuzz links them.
file(GLOB fuzz_sources CONFIGURE_DEPENDS fuzz_*.c)
foreach(source IN LISTS fuzz_sources)
  get_filename_component(name ${source} NAME_WE)
  if(GPUMEM_SANITIZE MATCHES "fuzzer")
    add_executable(${name} ${source})
    target_link_options(${name} PRIVATE -fsanitize=fuzzer)
  else()
    add_library(${name} OBJECT ${source})
  endif()
  target_link_libraries(${name} PRIVATE gpumem_core)
endforeach()
