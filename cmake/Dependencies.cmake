# Finds what the build needs, and names the package for anything that is missing.
find_package(Threads REQUIRED)

function(require_found variable what package)
  if(NOT ${variable})
    message(FATAL_ERROR "${what} not found. On Debian and Ubuntu, install ${package}; "
                        "elsewhere, set ${variable}.")
  endif()
endfunction()

find_path(LUA_INCLUDE_DIR lua.h PATH_SUFFIXES lua5.4 lua-5.4 lua54)
require_found(LUA_INCLUDE_DIR "The headers of Lua 5.4" liblua5.4-dev)
file(STRINGS ${LUA_INCLUDE_DIR}/lua.h lua_is_5_4 REGEX "define LUA_VERSION_NUM[ \t]+504")
if(NOT lua_is_5_4)
  message(FATAL_ERROR "${LUA_INCLUDE_DIR}/lua.h is not Lua 5.4's. Set LUA_INCLUDE_DIR.")
endif()

find_path(JANSSON_INCLUDE_DIR jansson.h)
find_library(JANSSON_LIBRARY jansson)
require_found(JANSSON_INCLUDE_DIR "Jansson's header" libjansson-dev)
require_found(JANSSON_LIBRARY "The Jansson library" libjansson-dev)

find_path(XXHASH_INCLUDE_DIR xxhash.h)
require_found(XXHASH_INCLUDE_DIR "xxHash's header" libxxhash-dev)
