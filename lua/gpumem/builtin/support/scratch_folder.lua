-- A temporary folder that is removed even if this process is killed, as by a second Ctrl-C.

local files = require "gpumem.internal.files"
local scope = require "gpumem.internal.scope"
local words = require "gpumem.internal.words"

-- A shell waits on a pipe from this process. It has a session of its own, since a worker dies with
-- its whole group. If the pipe ends without a line, other writers may still be dying, and a slow
-- one can make a file again, so the folder is removed until it stays away for a second.
local REMOVER = [[exec $(command -v setsid) sh -c 'read -r _ && exec rm -rf -- "$0"; ]]
  .. [[for _ in 1 2 3 4 5 6 7 8 9; do rm -rf -- "$0"; sleep 1; [ -e "$0" ] || break; done' %s]]
  .. " >/dev/null 2>&1"

---@param parent string Or "" for the system's.
---@return string path It does not exist yet.
---@return table remover To <close>.
return function(parent)
  local reserved = os.tmpname()
  os.remove(reserved)
  local system_folder, name = files.split(reserved)
  local path = files.join(parent == "" and system_folder or parent, "gpumem-" .. name)
  local remover = assert(io.popen(REMOVER:format(words.for_shell(path)), "w"))
  return path, scope.on_exit(function()
    remover:write("\n")
    remover:close()
  end)
end
