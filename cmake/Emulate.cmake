# What `gpumem exec` needs, in a folder that only it puts on the library path: the stand-ins for
# libcuda.so.1 and libcudart, and the process that watches over a program.
set(emulate ${PROJECT_SOURCE_DIR}/src/emulate)
set(emulate_output ${PROJECT_BINARY_DIR}/lib/gpumem-exec)

foreach(list driver runtime)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${emulate}/names/${list}.txt)
  file(READ ${emulate}/names/${list}.txt names)
  string(REGEX REPLACE "([A-Za-z0-9_]+)[ \n]+" "NAME(\\1)\n" names "${names}")
  file(CONFIGURE OUTPUT emulate/${list}_names.h CONTENT "${names}")
endforeach()

# It checks what is left at exit, so dlclose must not unload it: hence nodelete.
file(GLOB standin_sources CONFIGURE_DEPENDS ${emulate}/*.c)
add_library(standin SHARED ${standin_sources})
target_include_directories(standin PRIVATE ${PROJECT_BINARY_DIR}/emulate)
target_link_libraries(standin PRIVATE gpumem_alloc gpumem_headers Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(standin PRIVATE LINKER:-z,nodelete,-Bsymbolic)
set_target_properties(standin PROPERTIES OUTPUT_NAME cuda SUFFIX .so.1
                      LIBRARY_OUTPUT_DIRECTORY ${emulate_output}
                      BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH "$ORIGIN/..")
set(emulate_targets standin)

# Programs ask for NVIDIA's symbol versions. A sanitizer's runtime cannot be preloaded after libc's.
foreach(major 12 13)
  set(versions ${PROJECT_BINARY_DIR}/emulate/runtime_${major}.map)
  file(CONFIGURE OUTPUT ${versions} CONTENT "libcudart.so.${major} { global: cuda*; __cuda*; };
libnvrtc.so.${major} { global: nvrtc*; };\n")
  add_library(runtime_${major} SHARED ${emulate}/gate/runtime.c)
  target_include_directories(runtime_${major} PRIVATE src ${PROJECT_BINARY_DIR}/emulate)
  target_compile_definitions(runtime_${major} PRIVATE EMU_RUNTIME=${major})
  target_compile_options(runtime_${major} PRIVATE -Os -fno-sanitize=all)
  target_link_libraries(runtime_${major} PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
  target_link_options(runtime_${major} PRIVATE -fno-sanitize=all LINKER:--version-script=${versions})
  set_target_properties(runtime_${major} PROPERTIES OUTPUT_NAME cudart SUFFIX .so.${major}
                        LIBRARY_OUTPUT_DIRECTORY ${emulate_output})
  list(APPEND emulate_targets runtime_${major})
endforeach()
# Both are preloaded, and one is enough to stand before the C library.
target_sources(runtime_13 PRIVATE ${emulate}/gate/libc.c)

add_executable(supervise ${emulate}/supervise/main.c)
target_include_directories(supervise PRIVATE src)
set_target_properties(supervise PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${emulate_output})
list(APPEND emulate_targets supervise)
