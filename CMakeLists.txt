cmake_minimum_required(VERSION 3.18)
project(gpumem VERSION 0.1.0 LANGUAGES C
        DESCRIPTION "GPU memory for Lua 5.4, on a real or a simulated GPU")

option(GPUMEM_DEVELOPER "Build the tests and benchmarks too, with warnings as errors" OFF)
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

# Everything below the Lua binding, for the module, the C tests and the benchmarks.
file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS src/*.c)
list(FILTER core_sources EXCLUDE REGEX "/src/binding/[^/]*$")
add_library(gpumem_core STATIC ${core_sources})
target_include_directories(gpumem_core PUBLIC src)
target_include_directories(gpumem_core SYSTEM PUBLIC ${JANSSON_INCLUDE_DIR} ${XXHASH_INCLUDE_DIR})
target_link_libraries(gpumem_core PUBLIC ${JANSSON_LIBRARY} Threads::Threads ${CMAKE_DL_LIBS} m)

# Each NAME.ptx under src/ becomes `const char gm_NAME_ptx[]`. `./run ptx` makes it from NAME.cu.
file(GLOB_RECURSE shipped_ptx CONFIGURE_DEPENDS src/*.ptx)
foreach(ptx IN LISTS shipped_ptx)
  get_filename_component(name ${ptx} NAME_WE)
  add_custom_command(OUTPUT ${name}_ptx.c DEPENDS ${ptx} cmake/EmbedPtx.cmake VERBATIM
                     COMMAND ${CMAKE_COMMAND} -DINPUT=${ptx} -DOUTPUT=${name}_ptx.c
                             -P ${PROJECT_SOURCE_DIR}/cmake/EmbedPtx.cmake)
  target_sources(gpumem_core PRIVATE ${name}_ptx.c)
endforeach()

# PTX says where a multiply and an add are fused, so the compiler must not; and nothing reads errno.
file(GLOB_RECURSE ptx_sources CONFIGURE_DEPENDS src/ptx/*.c)
set_property(SOURCE ${ptx_sources} PROPERTY COMPILE_OPTIONS -ffp-contract=off -fno-math-errno)

# Vectors only join neighbouring counters here, and a load that spans two recent stores stalls.
file(GLOB_RECURSE scalar_sources CONFIGURE_DEPENDS src/log/*.c src/memory/*.c)
set_property(SOURCE ${scalar_sources} PROPERTY COMPILE_OPTIONS -fno-tree-slp-vectorize)

# The host supplies Lua's symbols. lua_close unloads modules, but named devices, the exit flush and
# threads that could not be stopped outlive a state: hence nodelete.
file(GLOB binding_sources CONFIGURE_DEPENDS src/binding/*.c)
add_library(gpumem SHARED ${binding_sources})
target_include_directories(gpumem PUBLIC include)
target_include_directories(gpumem SYSTEM PRIVATE ${LUA_INCLUDE_DIR})
target_link_libraries(gpumem PRIVATE gpumem_core)
target_link_options(gpumem PRIVATE LINKER:-z,nodelete LINKER:-soname,libgpumem.so.1)
set_target_properties(gpumem PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY lib/lua/5.4 NO_SONAME ON)
target_compile_options(gpumem PRIVATE -fno-plt) # a method makes dozens of short calls into Lua

# The build folder has the layout of an installation, so its bin/gpumem runs in place.
configure_file(bin/gpumem bin/gpumem COPYONLY)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share/lua/5.4)
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/lua/gpumem ${PROJECT_BINARY_DIR}/share/lua/5.4/gpumem
     SYMBOLIC)

# A host links the very file that `require` loads, so that a process never has two of gpumem.
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
file(CREATE_LINK lua/5.4/gpumem.so ${PROJECT_BINARY_DIR}/lib/libgpumem.so.1 SYMBOLIC)
file(CREATE_LINK libgpumem.so.1 ${PROJECT_BINARY_DIR}/lib/libgpumem.so SYMBOLIC)
configure_file(include/gpumem.h include/gpumem.h COPYONLY)
configure_file(cmake/gpumem.pc.in lib/pkgconfig/gpumem.pc @ONLY)

include(cmake/Install.cmake)

if(GPUMEM_DEVELOPER)
  enable_testing()
  add_subdirectory(spec/c)
  add_subdirectory(spec/standin)
  add_subdirectory(spec/host)
  add_subdirectory(spec/starve)
  add_subdirectory(bench)
  add_executable(compile_ptx tools/compile_ptx.c)
  target_link_libraries(compile_ptx PRIVATE gpumem_core)
endif()
