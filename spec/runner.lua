-- Starts busted under whichever Lua runs this file; the busted command may be tied to Lua 5.1.
require "busted.runner" { standalone = false }
