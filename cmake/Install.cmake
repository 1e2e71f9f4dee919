# What `cmake --install` puts where, and the Debian package that `cpack` makes of it.

# A rock holds only what `require` needs, in the folders that LuaRocks names.
set(GPUMEM_ROCK OFF CACHE BOOL "Install for LuaRocks")
mark_as_advanced(GPUMEM_ROCK)

if(target_5.4 OR target_5.5)
  install(PROGRAMS ${PROJECT_BINARY_DIR}/bin/gpumem DESTINATION bin)
  install(TARGETS ${emulate_targets} DESTINATION lib/gpumem-exec)
endif()

foreach(version IN LISTS lua_versions)
  set(target ${target_${version}})
  get_filename_component(modules ${PROJECT_BINARY_DIR}/share/lua/${version}/gpumem REALPATH)
  if(GPUMEM_ROCK)
    install(TARGETS ${target} gpumem_alloc LIBRARY DESTINATION lib NAMELINK_SKIP)
    install(DIRECTORY ${modules} DESTINATION lua)
    return()
  endif()
  install(TARGETS ${target} LIBRARY DESTINATION lib/lua/${version})
  install(DIRECTORY ${modules} DESTINATION share/lua/${version})
  install(FILES ${PROJECT_BINARY_DIR}/lib/lib${target}.so ${PROJECT_BINARY_DIR}/lib/lib${target}.so.1
          DESTINATION lib)
endforeach()

# Debian's LuaJIT looks in lib/ARCHITECTURE/lua and not in lib/lua.
if(target_5.1 AND CMAKE_LIBRARY_ARCHITECTURE)
  set(folder lib/${CMAKE_LIBRARY_ARCHITECTURE}/lua/5.1)
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/${folder})
  file(CREATE_LINK ../../../lua/5.1/gpumem.so ${PROJECT_BINARY_DIR}/${folder}/gpumem.so SYMBOLIC)
  install(FILES ${PROJECT_BINARY_DIR}/${folder}/gpumem.so DESTINATION ${folder})
endif()

install(TARGETS gpumem_alloc LIBRARY DESTINATION lib)
install(DIRECTORY include/ DESTINATION include)
install(DIRECTORY ${PROJECT_BINARY_DIR}/lib/pkgconfig DESTINATION lib)
install(FILES CHANGELOG.md LICENSE README.md DESTINATION share/doc/gpumem)
install(DIRECTORY docs examples DESTINATION share/doc/gpumem)

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The gpumem authors")
set(CPACK_PACKAGE_DESCRIPTION "Allocate it, cap it, log it and break it on purpose. The simulator finds
stream races, early frees and overruns, and the gpumem command replays PyTorch
memory snapshots. Neither needs a GPU.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS
    "lua5.4 (>= 5.4.4), lua-argparse, libarchive13 | libarchive13t64, libdw1, liblz4-1, libzstd1")
# Loaded on first use, by SparseGPT and by YAML configs, which say so if they are missing.
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "libopenblas0-pthread | libopenblas0, lua-yaml")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "liblua5.4-dev, lua-busted")
include(CPack)
