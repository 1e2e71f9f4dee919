/* The Lua module bench_support: what the benchmarks need and Lua lacks, and their floors in C. */
#include <lauxlib.h>
#include <lua.h>
#include <malloc.h>
#include <math.h>
#include <sched.h>

#include "base/random.h"
#include "sides/side.h"

static int now(lua_State *L) {
    lua_pushnumber(L, seconds_now());
    return 1;
}

static int processors(lua_State *L) {
    cpu_set_t set;
    lua_pushinteger(L, sched_getaffinity(0, sizeof set, &set) == 0 ? CPU_COUNT(&set) : 1);
    return 1;
}

/* The threads of OpenMP and OpenBLAS spin for a while after their work, on the processors that the
 * next side needs. Waits until the process rests, or for half a second. */
static int await_rest(lua_State *L) {
    const uint64_t pause = GM_SECOND / 200;
    clockid_t clock;
    bool resting = clock_getcpuclockid((pid_t)luaL_checkinteger(L, 1), &clock) != 0;
    for (int i = 0; i < 100 && !resting; i++) {
        uint64_t before = gm_clock_read(clock);
        gm_clock_sleep(pause);
        resting = gm_clock_read(clock) - before < pause / 20;
    }
    return 0;
}

/* Otherwise small work would find its pages still mapped from the last round, and large work not.
 */
static int trim_heap(lua_State *L) {
    (void)L;
    malloc_trim(0);
    return 0;
}

/* floats(count, seed): a bell curve of deviation 1, each value the sum of three uniform numbers.
 * sides/with_numpy.py makes the same values. */
static int floats(lua_State *L) {
    size_t count = (size_t)luaL_checkinteger(L, 1);
    gm_random random = {(uint64_t)luaL_checkinteger(L, 2) << 32};
    const uint64_t mask = (1 << 21) - 1;
    luaL_Buffer buffer;
    char *bytes = luaL_buffinitsize(L, &buffer, count * sizeof(float));
    for (size_t i = 0; i < count; i++) {
        uint64_t bits = gm_random_next(&random);
        uint64_t sum = (bits & mask) + (bits >> 21 & mask) + (bits >> 42 & mask);
        float value = ((float)sum + 0.5F) * 0x1p-20F - 3;
        memcpy(bytes + i * sizeof value, &value, sizeof value);
    }
    luaL_pushresultsize(&buffer, count * sizeof(float));
    return 1;
}

static float float_at(const char *bytes, size_t index) {
    float value;
    memcpy(&value, bytes + index * sizeof value, sizeof value);
    return value;
}

/* gram(floats, width): a dense positive definite matrix made of their lower triangle. The random
 * part has no eigenvalue far below -2 sqrt(width). */
static int gram(lua_State *L) {
    size_t length;
    const char *source = luaL_checklstring(L, 1, &length);
    size_t width = (size_t)luaL_checkinteger(L, 2);
    luaL_argcheck(L, length == width * width * sizeof(float), 2, "not the width of a square");
    luaL_Buffer buffer;
    char *bytes = luaL_buffinitsize(L, &buffer, length);
    for (size_t i = 0; i < width; i++) {
        for (size_t j = 0; j < width; j++) {
            float value = i == j ? (float)(2.5 * sqrt((double)width))
                                 : float_at(source, i > j ? i * width + j : j * width + i);
            memcpy(bytes + (i * width + j) * sizeof value, &value, sizeof value);
        }
    }
    luaL_pushresultsize(&buffer, length);
    return 1;
}

/* difference(floats, floats): the norm of their difference over the norm of the second, and the
 * share of places where just one of them is zero. */
static int difference(lua_State *L) {
    size_t length;
    size_t other_length;
    const char *left = luaL_checklstring(L, 1, &length);
    const char *right = luaL_checklstring(L, 2, &other_length);
    luaL_argcheck(L, length == other_length && length > 0, 2, "the lengths differ, or are 0");
    size_t count = length / sizeof(float);
    double apart = 0;
    double whole = 0;
    double zeros_apart = 0;
    for (size_t i = 0; i < count; i++) {
        double a = float_at(left, i);
        double b = float_at(right, i);
        apart += (a - b) * (a - b);
        whole += b * b;
        zeros_apart += (a == 0) != (b == 0);
    }
    lua_pushnumber(L, sqrt(apart / whole));
    lua_pushnumber(L, zeros_apart / (double)count);
    return 2;
}

/* scalar_silu(floats): the results, and the seconds of a pass over memory that is already warm. */
static int scalar_silu(lua_State *L) {
    size_t length;
    const char *input = luaL_checklstring(L, 1, &length);
    luaL_Buffer buffer;
    char *output = memset(luaL_buffinitsize(L, &buffer, length), 1, length);
    double start = seconds_now();
    for (size_t i = 0; i < length / sizeof(float); i++) {
        float x = float_at(input, i);
        float y = x / (1.0F + expf(-x));
        memcpy(output + i * sizeof y, &y, sizeof y);
    }
    double seconds = seconds_now() - start;
    luaL_pushresultsize(&buffer, length);
    lua_pushnumber(L, seconds);
    return 2;
}

/* scalar_product(a, b, width): the product of `a`, whose rows have that width, and the square `b`,
 * by the textbook's three loops; and the seconds that it took. */
static int scalar_product(lua_State *L) {
    size_t length;
    size_t square_length;
    const char *a = luaL_checklstring(L, 1, &length);
    const char *b = luaL_checklstring(L, 2, &square_length);
    size_t width = (size_t)luaL_checkinteger(L, 3);
    luaL_argcheck(L, width > 0 && square_length == width * width * sizeof(float), 3,
                  "not the width of b");
    luaL_Buffer buffer;
    char *output = memset(luaL_buffinitsize(L, &buffer, length), 1, length);
    double start = seconds_now();
    for (size_t row = 0; row < length / sizeof(float) / width; row++) {
        for (size_t column = 0; column < width; column++) {
            float sum = 0;
            for (size_t k = 0; k < width; k++) {
                sum += float_at(a, row * width + k) * float_at(b, k * width + column);
            }
            memcpy(output + (row * width + column) * sizeof sum, &sum, sizeof sum);
        }
    }
    double seconds = seconds_now() - start;
    luaL_pushresultsize(&buffer, length);
    lua_pushnumber(L, seconds);
    return 2;
}

/* The floor under any binding: `empty:allocate()` makes a userdata that has a finalizer, and `free`
 * does nothing. Each checks its argument's type, as the manual of Lua shows. */
static const char empty_type[] = "bench.empty";

static int push_empty(lua_State *L) {
    lua_newuserdatauv(L, 0, 0);
    luaL_setmetatable(L, empty_type);
    return 1;
}

static int allocate_empty(lua_State *L) {
    luaL_checkudata(L, 1, empty_type);
    return push_empty(L);
}

static int free_empty(lua_State *L) {
    luaL_checkudata(L, 1, empty_type);
    return 0;
}

static int collect_empty(lua_State *L) {
    (void)L;
    return 0;
}

__attribute__((visibility("default"))) int luaopen_bench_support(lua_State *L);

int luaopen_bench_support(lua_State *L) {
    static const luaL_Reg methods[] = {
        {"allocate", allocate_empty}, {"free", free_empty}, {"__gc", collect_empty}, {NULL, NULL}};
    static const luaL_Reg functions[] = {
        {"now", now},
        {"processors", processors},
        {"await_rest", await_rest},
        {"floats", floats},
        {"difference", difference},
        {"scalar_silu", scalar_silu},
        {"scalar_product", scalar_product},
        {"empty", push_empty},
        {"gram", gram},
        {"trim_heap", trim_heap},
        {NULL, NULL},
    };
    luaL_newmetatable(L, empty_type);
    luaL_setfuncs(L, methods, 0);
    lua_pushvalue(L, -1);
    lua_setfield(L, -2, "__index");
    lua_newtable(L);
    luaL_setfuncs(L, functions, 0);
    return 1;
}
