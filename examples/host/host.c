/* A program that embeds gpumem: host SCRIPT [DEVICE]. Each of its threads has a Lua state, lends
 * the script frames of its own memory, and reads the results. docs/embedding.md says how to build
 * it. */
#include <gpumem.h>
#include <lauxlib.h>
#include <lua.h>
#include <lualib.h>
#include <math.h>
#include <pthread.h>
#include <stdio.h>

#include "frames.h"

enum {
    THREADS = 4,
    FRAMES = 8,
    SAMPLES = 1024
};

typedef struct {
    const char *script;
    const char *device;
    void *stream;
    float samples[SAMPLES]; /* of the frame in hand */
    int number;
    int right;    /* frames whose result was what it should be */
    int returned; /* frames that gpumem gave back */
} channel;

/* host.show(storage) */
static int show(lua_State *L) {
    channel *self = lua_touserdata(L, lua_upvalueindex(1));
    const gpumem_use *use = gpumem_begin_use(L, 1, GPUMEM_READ, self->stream);
    if (use == NULL) {
        return 3;
    }
    float results[SAMPLES];
    luaL_argcheck(L, use->bytes == sizeof results, 1, "not the size of a frame");
    frames_download(results, use->data, use->bytes, use->stream);
    if (!gpumem_end_use(L)) {
        return 3;
    }
    int wrong = 0;
    for (int i = 0; i < SAMPLES; i++) {
        float silu = self->samples[i] / (1 + expf(-self->samples[i]));
        wrong += !(fabsf(results[i] - silu) < 1e-4F);
    }
    self->right += wrong == 0;
    lua_pushboolean(L, 1);
    return 1;
}

static void take_back(void *frame, void *owner) {
    frames_free(frame);
    ((channel *)owner)->returned++;
}

/* Of the nil, message and kind on top. */
static void raise_message(lua_State *L) {
    lua_pop(L, 1);
    lua_error(L);
}

static void push_frame(lua_State *L, int device, channel *self) {
    size_t bytes = sizeof self->samples;
    void *frame = frames_allocate(bytes);
    if (!gpumem_wrap(L, device, frames_place, frame, bytes, "frame", take_back, self)) {
        raise_message(L);
    }
    /* The use makes the script's work wait for the upload. */
    const gpumem_use *use = gpumem_begin_use(L, -1, GPUMEM_WRITE, self->stream);
    if (use) {
        frames_upload(use->data, self->samples, use->bytes, use->stream);
    }
    if (use == NULL || !gpumem_end_use(L)) {
        raise_message(L);
    }
}

static void push_device(lua_State *L, const char *name) {
    luaL_requiref(L, "gpumem", luaopen_gpumem, 0);
    lua_getfield(L, -1, "device");
    lua_remove(L, -2);
    lua_pushstring(L, name);
    lua_call(L, 1, 3);
    if (lua_isnil(L, -3)) {
        raise_message(L);
    }
    lua_pop(L, 2);
}

static void push_filter(lua_State *L, int device, channel *self) {
    static const luaL_Reg functions[] = {{"show", show}, {NULL, NULL}};
    if (luaL_loadfile(L, self->script) != LUA_OK) {
        lua_error(L);
    }
    lua_pushvalue(L, device);
    lua_newtable(L);
    lua_pushlightuserdata(L, self);
    luaL_setfuncs(L, functions, 1);
    lua_call(L, 2, 1);
}

static int run_channel(lua_State *L) {
    channel *self = lua_touserdata(L, 1);
    luaL_openlibs(L);
    push_device(L, self->device);
    int device = lua_gettop(L);
    push_filter(L, device, self);
    for (int frame = 0; frame < FRAMES; frame++) {
        for (int i = 0; i < SAMPLES; i++) {
            self->samples[i] = 4 * sinf((float)(i * (self->number + 1) + frame) / 100);
        }
        lua_pushvalue(L, -1);
        push_frame(L, device, self);
        lua_call(L, 1, 0);
    }
    return 0;
}

static void *run_thread(void *argument) {
    channel *self = argument;
    lua_State *L = luaL_newstate();
    if (L == NULL) {
        return NULL;
    }
    self->stream = frames_open();
    lua_pushcfunction(L, run_channel);
    lua_pushlightuserdata(L, self);
    if (lua_pcall(L, 1, 0, 0) != LUA_OK) {
        fprintf(stderr, "thread %d: %s\n", self->number, lua_tostring(L, -1));
    }
    lua_close(L);
    frames_close(self->stream);
    return NULL;
}

int main(int count, char **words) {
    if (count < 2 || count > 3) {
        fprintf(stderr, "usage: %s SCRIPT [DEVICE]\n", words[0]);
        return 2;
    }
    const char *device = count > 2 ? words[2] : frames_device;
    static channel channels[THREADS];
    pthread_t threads[THREADS];
    int started = 0;
    for (; started < THREADS; started++) {
        channels[started] = (channel){.script = words[1], .device = device, .number = started};
        if (pthread_create(&threads[started], NULL, run_thread, &channels[started]) != 0) {
            break;
        }
    }
    int right = 0;
    int returned = 0;
    for (int i = 0; i < started; i++) {
        pthread_join(threads[i], NULL);
        right += channels[i].right;
        returned += channels[i].returned;
    }
    printf("%s: %d threads, %d frames right, %d given back\n", device, started, right, returned);
    return right == THREADS * FRAMES && returned == right ? 0 : 1;
}
