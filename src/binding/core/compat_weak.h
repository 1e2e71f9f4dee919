/* Part of compat.h. gpumem takes Lua's functions from the host. Those that some Lua lacks are weak,
 * so that the module loads far enough in any of them to say which one it was built for. */
#pragma once

#include <lua.h>

#if LUA_VERSION_NUM == 501
#pragma weak luaL_loadbuffer
#pragma weak lua_call
#pragma weak lua_getfenv
#pragma weak lua_insert
#pragma weak lua_objlen
#pragma weak lua_pcall
#pragma weak lua_remove
#pragma weak lua_replace
#pragma weak lua_setfenv
#pragma weak lua_tonumber
#else
#pragma weak luaL_buffinitsize
#pragma weak luaL_checkversion_
#pragma weak luaL_getsubtable
#pragma weak luaL_len
#pragma weak luaL_prepbuffsize
#pragma weak luaL_pushresultsize
#pragma weak luaL_requiref
#pragma weak luaL_tolstring
#pragma weak lua_absindex
#pragma weak lua_callk
#pragma weak lua_isinteger
#pragma weak lua_pcallk
#pragma weak lua_rawgetp
#pragma weak lua_rawlen
#pragma weak lua_rawsetp
#pragma weak lua_rotate
#endif

#if LUA_VERSION_NUM == 503
#pragma weak lua_getuservalue
#pragma weak lua_setuservalue
#endif

#if LUA_VERSION_NUM < 504
#pragma weak lua_newuserdata
#else
#pragma weak luaL_typeerror
#pragma weak lua_closeslot
#pragma weak lua_getiuservalue
#pragma weak lua_newuserdatauv
#pragma weak lua_setiuservalue
#pragma weak lua_toclose
#pragma weak lua_warning
#endif

#if LUA_VERSION_NUM < 505
#pragma weak luaL_openlibs
#else
#pragma weak luaL_openselectedlibs
#endif
