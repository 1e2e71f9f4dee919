include_directories(.. ${PROJECT_SOURCE_DIR}/spec/c)

# RPATH, unlike RUNPATH, wins over an LD_LIBRARY_PATH that leads to NVIDIA's driver.
add_c_test(standin_test)
target_link_libraries(standin_test PRIVATE standin)
target_link_options(standin_test PRIVATE LINKER:--disable-new-dtags)

add_declarations_test(standin_declarations)
