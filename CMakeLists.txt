cmake_minimum_required(VERSION 3.18)
project(gpumem VERSION 0.1.0 LANGUAGES C
        DESCRIPTION "GPU memory for Lua, on a real or a simulated GPU")

option(GPUMEM_DEVELOPER "Build the tests and benchmarks too, with warnings as errors" OFF)
option(GPUMEM_ASSERTIONS "Check the invariants that the code asserts" ${GPUMEM_DEVELOPER})
set(GPUMEM_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

include(cmake/Dependencies.cmake)

add_compile_definitions(_GNU_SOURCE GPUMEM_VERSION="${PROJECT_VERSION}")
add_compile_options(-Wall -Wextra -Wconversion -Wshadow -Wstrict-prototypes -Wmissing-prototypes)
if(GPUMEM_DEVELOPER)
  # GCC's guesses at uninitialized values change with its version and flags; clang-tidy has that job.
  add_compile_options(-Werror $<$<C_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
endif()
if(GPUMEM_ASSERTIONS)
  add_compile_options(-UNDEBUG)
else()
  add_compile_definitions(NDEBUG)
endif()
if(GPUMEM_SANITIZE)
  add_compile_options(-fsanitize=${GPUMEM_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${GPUMEM_SANITIZE})
endif()

# The allocation path crosses several files, and gains from inlining across them.
include(CheckIPOSupported)
check_ipo_supported(RESULT can_inline_across_files)
if(can_inline_across_files AND NOT GPUMEM_SANITIZE)
  set(CMAKE_INTERPROCEDURAL_OPTIMIZATION_RELEASE ON)
endif()

# libgpumem_alloc holds the folders that need no Lua and that a process must have only once.
# gpumem.so links it, and adds the rest.
function(add_folders name)
  list(TRANSFORM ARGN REPLACE ".+" "src/\\0/*.c")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${ARGN})
  add_library(${name} OBJECT ${sources})
  target_link_libraries(${name} PRIVATE gpumem_headers)
endfunction()

add_library(gpumem_headers INTERFACE)
target_include_directories(gpumem_headers INTERFACE src include)
target_include_directories(gpumem_headers SYSTEM INTERFACE ${JANSSON_INCLUDE_DIR}
                           ${XXHASH_INCLUDE_DIR})
# libstdc++ has the demangler. Its versioned name needs no C++ compiler or development package.
set(system_libraries Threads::Threads ${CMAKE_DL_LIBS} m -l:libstdc++.so.6)

add_folders(lower_layers base cache driver ptx sim device kernel log memory api)
add_folders(upper_layers format probe trace exec ops)
set_target_properties(lower_layers PROPERTIES C_VISIBILITY_PRESET default)
target_compile_options(lower_layers PRIVATE -fno-semantic-interposition)

file(GLOB_RECURSE headers CONFIGURE_DEPENDS src/*.h)
add_custom_command(OUTPUT exports.map DEPENDS ${headers} cmake/WriteExports.cmake VERBATIM
                   COMMAND ${CMAKE_COMMAND} -DSOURCE=${PROJECT_SOURCE_DIR}/src -DOUTPUT=exports.map
                           -P ${PROJECT_SOURCE_DIR}/cmake/WriteExports.cmake)

# Named devices and the flush of logs at exit outlive whoever loaded it: hence nodelete.
set(exports ${PROJECT_BINARY_DIR}/exports.map)
add_library(gpumem_alloc SHARED $<TARGET_OBJECTS:lower_layers> ${exports})
target_include_directories(gpumem_alloc INTERFACE include)
target_link_libraries(gpumem_alloc PRIVATE ${system_libraries})
target_link_options(gpumem_alloc PRIVATE LINKER:-z,nodelete,-Bsymbolic-functions
                    LINKER:--version-script=${exports})
set_target_properties(gpumem_alloc PROPERTIES SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY lib
                      LINK_DEPENDS ${exports})

# All but the binding, as a private copy for the C tests and the benchmarks.
add_library(gpumem_core STATIC EXCLUDE_FROM_ALL $<TARGET_OBJECTS:lower_layers>
            $<TARGET_OBJECTS:upper_layers>)
target_link_libraries(gpumem_core PUBLIC gpumem_headers ${JANSSON_LIBRARY} ${system_libraries})

# Each NAME.ptx under src/ becomes `const char gm_NAME_ptx[]`. `./run ptx` makes it from NAME.cu.
file(GLOB_RECURSE shipped_ptx CONFIGURE_DEPENDS src/*.ptx)
foreach(ptx IN LISTS shipped_ptx)
  get_filename_component(name ${ptx} NAME_WE)
  add_custom_command(OUTPUT ${name}_ptx.c DEPENDS ${ptx} cmake/EmbedPtx.cmake VERBATIM
                     COMMAND ${CMAKE_COMMAND} -DINPUT=${ptx} -DOUTPUT=${name}_ptx.c
                             -P ${PROJECT_SOURCE_DIR}/cmake/EmbedPtx.cmake)
  target_sources(upper_layers PRIVATE ${name}_ptx.c)
endforeach()

# PTX says where a multiply and an add are fused, so the compiler must not; and nothing reads errno.
file(GLOB_RECURSE ptx_sources CONFIGURE_DEPENDS src/ptx/*.c)
set_property(SOURCE ${ptx_sources} PROPERTY COMPILE_OPTIONS -ffp-contract=off -fno-math-errno)

# Vectors only join neighbouring counters here, and a load that spans two recent stores stalls.
file(GLOB_RECURSE scalar_sources CONFIGURE_DEPENDS src/log/*.c src/memory/*.c)
set_property(SOURCE ${scalar_sources} PROPERTY COMPILE_OPTIONS -fno-tree-slp-vectorize)

# The build folder has the layout of an installation, so its bin/gpumem runs in place.
foreach(header gpumem gpumem_alloc)
  configure_file(include/${header}.h include/${header}.h COPYONLY)
endforeach()
configure_file(cmake/gpumem_alloc.pc.in lib/pkgconfig/gpumem_alloc.pc @ONLY)

include(cmake/Modules.cmake)
include(cmake/Emulate.cmake)
include(cmake/Install.cmake)

if(GPUMEM_DEVELOPER)
  set(LUA_INCLUDE_DIR ${lua_headers_5.4})
  enable_testing()
  add_subdirectory(spec/c)
  add_subdirectory(spec/emulate)
  add_subdirectory(spec/host)
  add_subdirectory(spec/luas)
  add_subdirectory(spec/starve)
  add_subdirectory(bench)
  add_executable(compile_ptx tools/compile_ptx.c)
  target_link_libraries(compile_ptx PRIVATE gpumem_core)
endif()
