# Finds what the build needs, and names the package for anything that is missing.
find_package(Threads REQUIRED)

function(require_found variable what package)
  if(NOT ${variable})
    message(FATAL_ERROR "${what} not found. On Debian and Ubuntu, install ${package}; "
                        "elsewhere, set ${variable}.")
  endif()
endfunction()

# Each entry of GPUMEM_LUA adds a version to lua_versions, and sets lua_headers_VERSION. LuaJIT's
# version is 5.1, as in its search paths.
set(GPUMEM_LUA 5.4 CACHE STRING
    "The Luas to build for: a list of 5.4, 5.5, 5.3, luajit, or folders that hold a lua.h")
foreach(lua IN LISTS GPUMEM_LUA)
  if(IS_ABSOLUTE ${lua})
    set(folder ${lua})
  elseif(lua STREQUAL "luajit")
    find_path(LUAJIT_INCLUDE_DIR luajit.h PATH_SUFFIXES luajit-2.1)
    require_found(LUAJIT_INCLUDE_DIR "The headers of LuaJIT" libluajit-5.1-dev)
    set(folder ${LUAJIT_INCLUDE_DIR})
  elseif(lua MATCHES "^5\\.([345])$")
    string(REPLACE "LUA54" "LUA" variable LUA5${CMAKE_MATCH_1}_INCLUDE_DIR)
    find_path(${variable} lua.h PATH_SUFFIXES lua${lua} lua-${lua} lua5${CMAKE_MATCH_1})
    require_found(${variable} "The headers of Lua ${lua}" liblua${lua}-dev)
    set(folder ${${variable}})
  else()
    message(FATAL_ERROR "GPUMEM_LUA takes 5.4, 5.5, 5.3, luajit or an absolute path, not ${lua}.")
  endif()

  file(STRINGS ${folder}/lua.h line REGEX "define LUA_VERSION_(NUM|MINOR_N)[ \t]+[0-9]+$")
  string(REGEX REPLACE ".*([0-9])$" "5.\\1" version "${line}")
  if(lua MATCHES "^5" AND NOT version STREQUAL lua)
    message(FATAL_ERROR "${folder}/lua.h is not Lua ${lua}'s. Set ${variable}.")
  elseif(NOT version MATCHES "^5\\.[345]$" AND NOT EXISTS ${folder}/luajit.h)
    message(FATAL_ERROR "${folder} has Lua ${version}; gpumem needs 5.3, 5.4, 5.5 or LuaJIT 2.1.")
  endif()
  list(APPEND lua_versions ${version})
  set(lua_headers_${version} ${folder})
endforeach()
list(REMOVE_DUPLICATES lua_versions)

if(lua_headers_5.1)
  find_path(COMPAT53_INCLUDE_DIR compat-5.3.h PATH_SUFFIXES lua5.1)
  require_found(COMPAT53_INCLUDE_DIR "The header of lua-compat53" lua-compat53-dev)
  list(APPEND lua_headers_5.1 ${COMPAT53_INCLUDE_DIR})
endif()

find_path(JANSSON_INCLUDE_DIR jansson.h)
find_library(JANSSON_LIBRARY jansson)
require_found(JANSSON_INCLUDE_DIR "Jansson's header" libjansson-dev)
require_found(JANSSON_LIBRARY "The Jansson library" libjansson-dev)

find_path(XXHASH_INCLUDE_DIR xxhash.h)
require_found(XXHASH_INCLUDE_DIR "xxHash's header" libxxhash-dev)
