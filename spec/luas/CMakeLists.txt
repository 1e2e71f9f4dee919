# `./run hosts` builds this for the other Luas.
add_library(uses_5.4 MODULE uses.c)
target_include_directories(uses_5.4 SYSTEM PRIVATE ${LUA_INCLUDE_DIR})
target_link_libraries(uses_5.4 PRIVATE gpumem)
set_target_properties(uses_5.4 PROPERTIES PREFIX "" BUILD_RPATH ${PROJECT_BINARY_DIR}/lib)
