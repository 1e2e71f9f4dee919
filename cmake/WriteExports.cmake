# Writes the version script of libgpumem_alloc to OUTPUT, from the headers under SOURCE.
#
# gpumem.so shares the library's private functions and structs. Their symbol version is a hash of
# the headers, so the loader refuses a gpumem.so and a library that come from different sources.
file(GLOB_RECURSE headers ${SOURCE}/*.h)
foreach(header IN LISTS headers)
  file(MD5 ${header} own)
  string(MD5 hash "${hash}${own}")
endforeach()
string(SUBSTRING ${hash} 0 12 hash)
file(WRITE ${OUTPUT} "GPUMEM_1 { global: gpumem_*; local: *; };
GPUMEM_PRIVATE_${hash} { global: gm_*; };
")
