# The C tests, and the programs and libraries that the specs use.

function(add_c_test name)
  add_executable(${name} ${name}.c ${ARGN})
  target_link_libraries(${name} PRIVATE gpumem_core)
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 300)
endfunction()

add_c_test(containers_test)
add_c_test(software_driver_test)
add_c_test(pool_model_test pool_invariants.c)
add_c_test(warm_path_test)
target_link_options(warm_path_test PRIVATE LINKER:--wrap=malloc,--wrap=calloc,--wrap=realloc)

set(GPUMEM_CUDA_ROOT "" CACHE PATH "A CUDA toolkit to check our declarations against")
add_c_test(cuda_declarations)
if(GPUMEM_CUDA_ROOT)
  find_file(cuda_stub libcuda.so PATHS ${GPUMEM_CUDA_ROOT} PATH_SUFFIXES lib64/stubs lib/stubs
            NO_DEFAULT_PATH REQUIRED)
  target_include_directories(cuda_declarations SYSTEM PRIVATE ${GPUMEM_CUDA_ROOT}/include)
  target_compile_definitions(cuda_declarations PRIVATE GPUMEM_CUDA_STUB="${cuda_stub}")
  unset(cuda_stub CACHE)
endif()

find_library(LUA_LIBRARY NAMES lua5.4 lua-5.4 lua54 lua REQUIRED)
add_executable(lua_host lua_host.c)
target_include_directories(lua_host SYSTEM PRIVATE ${LUA_INCLUDE_DIR})
target_link_libraries(lua_host PRIVATE ${LUA_LIBRARY})
set_target_properties(lua_host PROPERTIES ENABLE_EXPORTS ON)

add_library(fake_libcuda MODULE fake_libcuda.c)
target_include_directories(fake_libcuda PRIVATE ${PROJECT_SOURCE_DIR}/src)
set_target_properties(fake_libcuda PROPERTIES OUTPUT_NAME cuda SUFFIX .so.1
                      LIBRARY_OUTPUT_DIRECTORY fake)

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
