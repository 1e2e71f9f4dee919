# What `require` loads, once for each Lua, and the command.

file(GLOB_RECURSE binding_sources CONFIGURE_DEPENDS src/binding/*.c)

# The modules in Lua that run on 5.3 and LuaJIT, and those that only say that they do not.
set(portable_modules busted busted/all_close golden golden/baseline golden/expected npy
    internal/files internal/misuse internal/values internal/words scenario/leaks)
set(newer_modules allocators/torch cli prune report safetensors scenario trace)

function(add_lua_modules version)
  set(folder ${PROJECT_BINARY_DIR}/share/lua/${version}/gpumem)
  if(version VERSION_GREATER_EQUAL 5.4)
    file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share/lua/${version})
    file(CREATE_LINK ${PROJECT_SOURCE_DIR}/lua/gpumem ${folder} SYMBOLIC)
    return()
  endif()
  foreach(module IN LISTS portable_modules)
    configure_file(lua/gpumem/${module}.lua ${folder}/${module}.lua COPYONLY)
  endforeach()
  foreach(module IN LISTS newer_modules)
    string(REPLACE "/" "." name gpumem.${module})
    file(CONFIGURE OUTPUT ${folder}/${module}.lua CONTENT
         "error('${name} needs Lua 5.4 or later; the gpumem command has its own', 0)\n")
  endforeach()
endfunction()

# The host supplies Lua's symbols. lua_close unloads modules, but threads that could not be stopped
# outlive a state: hence nodelete. The library is two folders up, or beside a rock or a link.
function(add_c_module name version)
  set(sources ${binding_sources})
  if(version VERSION_GREATER_EQUAL 5.4)
    list(FILTER sources EXCLUDE REGEX "/compat_[a-z]+\\.c$")
  else()
    list(FILTER sources EXCLUDE REGEX "/internal/(pacer|prune|trace.*|report|doctor|program)\\.c$")
  endif()
  if(version STREQUAL 5.3)
    list(FILTER sources EXCLUDE REGEX "/compat_luajit\\.c$")
  endif()
  add_library(${name} SHARED ${sources} $<TARGET_OBJECTS:upper_layers>)
  target_include_directories(${name} SYSTEM PRIVATE ${lua_headers_${version}})
  target_link_libraries(${name} PUBLIC gpumem_alloc
                        PRIVATE gpumem_headers ${JANSSON_LIBRARY} ${system_libraries})
  target_link_options(${name} PRIVATE LINKER:-z,nodelete LINKER:-soname,lib${name}.so.1)
  set_target_properties(${name} PROPERTIES PREFIX "" OUTPUT_NAME gpumem NO_SONAME ON
                        LIBRARY_OUTPUT_DIRECTORY lib/lua/${version}
                        BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH "$ORIGIN:$ORIGIN/../..")
  target_compile_options(${name} PRIVATE -fno-plt) # a method makes dozens of short calls into Lua

  # A host links the very file that `require` loads, so that a process never has two of gpumem.
  set(link ${PROJECT_BINARY_DIR}/lib/lib${name}.so)
  file(CREATE_LINK lua/${version}/gpumem.so ${link}.1 SYMBOLIC)
  file(CREATE_LINK lib${name}.so.1 ${link} SYMBOLIC)
  string(REPLACE "5.5" "luaL_openselectedlibs" open_libraries ${version})
  string(REGEX REPLACE "^5.*" "luaL_openlibs" open_libraries ${open_libraries})
  configure_file(cmake/gpumem.pc.in lib/pkgconfig/${name}.pc @ONLY)
endfunction()

foreach(version IN LISTS lua_versions)
  string(REPLACE "-5.4" "" target_${version} gpumem-${version})
  add_c_module(${target_${version}} ${version})
  add_lua_modules(${version})
endforeach()

# The command runs under Lua 5.4, or under 5.5 if that is the only one that can run it.
if(target_5.4)
  configure_file(bin/gpumem bin/gpumem COPYONLY)
elseif(target_5.5)
  find_program(LUA55_INTERPRETER NAMES lua5.5 lua55 lua HINTS ${lua_headers_5.5}/../bin REQUIRED)
  configure_file(bin/gpumem bin/gpumem COPYONLY)
  file(READ bin/gpumem command)
  string(REPLACE "#!/usr/bin/env lua5.4" "#!${LUA55_INTERPRETER}" command "${command}")
  file(WRITE ${PROJECT_BINARY_DIR}/bin/gpumem "${command}")
endif()
