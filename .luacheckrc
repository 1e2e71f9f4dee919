std = "lua54"
max_line_length = 100
include_files = { "**/*.lua", "bin/gpumem", ".busted", ".luacheckrc" }
exclude_files = { "build*/", ".tools/" }
files["spec"] = { std = "lua54+busted" }
files["examples/**/*_spec.lua"] = { std = "lua54+busted" }
-- Type declarations name their arguments and have no bodies.
files["lua/gpumem/types"] = { unused_args = false, ignore = { "241" } }
