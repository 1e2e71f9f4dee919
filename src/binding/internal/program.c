/* Starts a program for `gpumem exec`, and keeps a program's output apart from the command's. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/io.h"
#include "binding/core/core.h"

enum {
    REPLY = 3 /* the supervisor's descriptor */
};

typedef struct {
    luaL_Stream stream;
    pid_t supervisor;
} reply;

/* The supervisor sees the pipe close, kills all that is left, and ends. */
static int close_reply(lua_State *L) {
    const reply *self = lua_touserdata(L, 1);
    fclose(self->stream.f);
    while (waitpid(self->supervisor, NULL, 0) < 0 && errno == EINTR) {
    }
    return luaL_fileresult(L, true, NULL);
}

/* Returns 0 or an errno. */
static int spawn(reply *self, char **words) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) {
        return errno;
    }
    int ours = gm_move_descriptor_up(ends[0], REPLY + 1);
    int theirs = gm_move_descriptor_up(ends[1], REPLY + 1);
    self->stream.f = theirs < 0 ? NULL : fdopen(ours, "r");
    int number = self->stream.f ? 0 : errno;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    number = number ? number : posix_spawn_file_actions_adddup2(&actions, theirs, REPLY);
    number =
        number ? number : posix_spawn(&self->supervisor, words[0], &actions, NULL, words, environ);
    posix_spawn_file_actions_destroy(&actions);
    close(theirs);
    if (number != 0) {
        (void)(self->stream.f ? fclose(self->stream.f) : close(ours));
    }
    return number;
}

/* Takes the arguments of src/emulate/supervise, and gives a file with its reply. */
static int supervise(lua_State *L) {
    int count = lua_gettop(L);
    char **words = lua_newuserdatauv(L, ((size_t)count + 2) * sizeof *words, 0);
    for (int i = 1; i <= count; i++) {
        words[i] = (char *)gm_lua_path(L, i);
    }
    words[count + 1] = NULL;
    /* Its folder is beside the library, in every kind of installation. */
    Dl_info library;
    dladdr(gm_kind_name(GM_OK), &library);
    lua_pushlstring(L, library.dli_fname,
                    (size_t)(strrchr(library.dli_fname, '/') - library.dli_fname));
    words[0] = (char *)lua_pushfstring(L, "%s/gpumem-exec/supervise", lua_tostring(L, -1));
    reply *self = lua_newuserdatauv(L, sizeof *self, 0);
    *self = (reply){0};
    luaL_setmetatable(L, LUA_FILEHANDLE);
    fflush(stdout);
    int number = spawn(self, words);
    if (number != 0) {
        gm_error error;
        gm_error_set_system(&error, number, "cannot start %s", words[0]);
        return gm_lua_failure(L, &error);
    }
    self->stream.closef = close_reply;
    return 1;
}

static int close_stream(lua_State *L) {
    const luaL_Stream *stream = lua_touserdata(L, 1);
    return luaL_fileresult(L, fclose(stream->f) == 0, NULL);
}

/* Sends standard output to standard error, for every thread and child, and gives a file that
 * writes to where it went before. */
static int divert_stdout(lua_State *L) {
    luaL_Stream *stream = lua_newuserdatauv(L, sizeof *stream, 0);
    *stream = (luaL_Stream){0};
    luaL_setmetatable(L, LUA_FILEHANDLE);
    fflush(stdout);
    stream->f = fdopen(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3), "w");
    stream->closef = stream->f ? close_stream : NULL;
    return stream->f && dup2(STDERR_FILENO, STDOUT_FILENO) >= 0 ? 1 : luaL_fileresult(L, 0, NULL);
}

void gm_lua_open_program(lua_State *L) {
    static const gm_lua_function functions[] = {
        {"supervise", supervise, GM_LUA_ANY}, {"divert_stdout", divert_stdout, GM_LUA_ANY}, {0}};
    gm_lua_export(L, GM_LUA_INTERNAL, NULL, functions);
}
