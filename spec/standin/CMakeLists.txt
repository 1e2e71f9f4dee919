# The stand-in libcuda.so.1. It has a folder to itself, for LD_LIBRARY_PATH, and is never installed.
# It reports its findings at exit, so dlclose must not unload it: hence nodelete.
file(GLOB standin_sources CONFIGURE_DEPENDS *.c)
add_library(standin SHARED ${standin_sources})
target_include_directories(standin INTERFACE . ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(standin PRIVATE gpumem_core)
target_link_options(standin PRIVATE LINKER:-z,nodelete,-Bsymbolic,--exclude-libs,ALL)
set_target_properties(standin PROPERTIES OUTPUT_NAME cuda SUFFIX .so.1
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/standin)

add_subdirectory(test)
