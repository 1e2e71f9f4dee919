# The users of the public headers: the examples, a test without Lua, and a Lua module through which
# the specs call gpumem.h.
set(CMAKE_BUILD_RPATH ${PROJECT_BINARY_DIR}/lib)
include_directories(SYSTEM ${LUA_INCLUDE_DIR})

add_library(host_calls MODULE host_calls.c)
target_include_directories(host_calls PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(host_calls PRIVATE gpumem ${CMAKE_DL_LIBS})
set_target_properties(host_calls PROPERTIES PREFIX "")

set(example ${PROJECT_SOURCE_DIR}/examples/host)
function(add_example_host name frames)
  add_executable(${name} ${example}/host.c ${example}/${frames})
  target_link_libraries(${name} PRIVATE gpumem ${LUA_LIBRARY} Threads::Threads m)
endfunction()

add_example_host(example_host frames_on_host.c)
if(GPUMEM_CUDA_ROOT)
  add_example_host(example_gpu_host frames_on_gpu.c)
  target_include_directories(example_gpu_host SYSTEM PRIVATE ${GPUMEM_CUDA_ROOT}/include)
  target_link_libraries(example_gpu_host PRIVATE standin)
endif()

add_executable(example_budget ${PROJECT_SOURCE_DIR}/examples/alloc/budget.c)
target_link_libraries(example_budget PRIVATE gpumem_alloc)

add_executable(alloc_test alloc_test.c)
target_include_directories(alloc_test PRIVATE ../c ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(alloc_test PRIVATE gpumem_alloc Threads::Threads ${CMAKE_DL_LIBS})
add_executable(dlpack_test dlpack_test.c)
target_include_directories(dlpack_test PRIVATE ../c ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(dlpack_test PRIVATE gpumem ${LUA_LIBRARY} Threads::Threads ${CMAKE_DL_LIBS})
foreach(device cpu sim cuda)
  add_test(NAME dlpack_on_${device} COMMAND dlpack_test ${device})
  add_test(NAME alloc_on_${device} COMMAND alloc_test ${device}
           ${PROJECT_SOURCE_DIR}/examples/traces/distilgpt2_train.csv)
  # They print nothing, and the stand-in driver prints its findings.
  set_tests_properties(alloc_on_${device} dlpack_on_${device} PROPERTIES
      FAIL_REGULAR_EXPRESSION "." TIMEOUT 300
      ENVIRONMENT "LD_LIBRARY_PATH=${emulate_output};GPUMEM_STANDIN_FINDINGS=")
endforeach()
