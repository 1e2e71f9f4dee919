rockspec_format = "3.0"
package = "gpumem"
version = "scm-1"

-- `luarocks make` builds the checkout and reads no URL. `./run rock` installs from git.
source = { url = "git+file://." }

description = {
  summary = "GPU memory for Lua, on a real or a simulated GPU",
  detailed = [[
Allocate it, cap it, log it and break it on purpose. The simulator finds stream races, early frees
and overruns, and the gpumem command replays PyTorch memory snapshots. Neither needs a GPU.
YAML configs also need the lyaml rock, and SparseGPT needs OpenBLAS.]],
  license = "MIT",
}

supported_platforms = { "linux" }

dependencies = { "lua >= 5.1, < 5.6", "argparse >= 0.6" }

external_dependencies = {
  JANSSON = { header = "jansson.h" },
  XXHASH = { header = "xxhash.h" },
}

build = {
  type = "cmake",
  variables = {
    GPUMEM_ROCK = "ON",
    CMAKE_INSTALL_PREFIX = "$(PREFIX)",
    CMAKE_PREFIX_PATH = "$(JANSSON_DIR)",
    GPUMEM_LUA = "$(LUA_INCDIR)",
    JANSSON_INCLUDE_DIR = "$(JANSSON_INCDIR)",
    XXHASH_INCLUDE_DIR = "$(XXHASH_INCDIR)",
  },
  copy_directories = { "docs" },
}
