# The host for ./run starve. It needs glibc 2.35, so it is built only when asked for.
add_executable(starving_host EXCLUDE_FROM_ALL ../c/lua_host.c heap.c trial.c)
target_include_directories(starving_host SYSTEM PRIVATE ${LUA_INCLUDE_DIR})
target_link_libraries(starving_host PRIVATE ${LUA_LIBRARY} Threads::Threads ${CMAKE_DL_LIBS})
set_target_properties(starving_host PROPERTIES ENABLE_EXPORTS ON INTERPROCEDURAL_OPTIMIZATION_RELEASE OFF)

# The allocator runs before a sanitizer is ready, and the compiler must not reason about its names.
set_property(SOURCE heap.c PROPERTY COMPILE_OPTIONS -fno-sanitize=all -fno-builtin)
if(GPUMEM_SANITIZE MATCHES "address")
  target_compile_definitions(starving_host PRIVATE UNDER_ADDRESS_SANITIZER)
endif()
