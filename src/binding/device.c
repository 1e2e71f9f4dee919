/* gpumem.device, and the functions that find one. */
#include <limits.h>
#include <stdio.h>

#include "base/size.h"
#include "binding/device.h"
#include "device/registry.h"
#include "exec/lease.h"

gm_device *gm_lua_device(lua_State *L, int index) {
    gm_device *device = gm_device_latest(gm_lua_object(L, index, GM_LUA_DEVICE));
    gm_lua_audit_device(L, gm_lua_state_of(L), device);
    return device;
}

static gm_device *self(lua_State *L) {
    return gm_lua_device(L, 1);
}

static gm_kind open_named(gm_handle *handle, const char *name, gm_error *error) {
    gm_device *device = NULL;
    GM_TRY(gm_device_named(name, &device, error));
    handle->object = device;
    return GM_OK;
}

static int find_device(lua_State *L) {
    const char *name = lua_isnoneornil(L, 1) ? NULL : gm_lua_path(L, 1);
    gm_handle *handle = gm_lua_new(L, GM_LUA_DEVICE, sizeof *handle, 0);
    gm_audit *audit = gm_lua_state_of(L)->audit;
    handle->object = audit && name == NULL ? gm_audit_own_device(audit) : NULL;
    name = audit && name == NULL ? gm_audit_device_name(audit) : name;
    gm_error error;
    return handle->object ? 1 : gm_lua_top_or_failure(L, open_named(handle, name, &error), &error);
}

/* Copies first, since building the table may close the handle that holds the device. */
static gm_kind push_info(lua_State *L, gm_device *device, gm_error *error) {
    uint64_t free_bytes = 0;
    GM_TRY(gm_device_free_bytes(device, &free_bytes, error));
    char name[sizeof device->name];
    snprintf(name, sizeof name, "%s", device->name);
    gm_backend backend = device->backend;
    uint64_t ordinal = (uint64_t)device->ordinal;
    uint64_t total_bytes = device->total_bytes;
    lua_createtable(L, 0, 5);
    gm_lua_set_string(L, "backend", gm_backend_name(backend));
    gm_lua_set_string(L, "name", name);
    gm_lua_set_integer(L, "ordinal", ordinal);
    gm_lua_set_integer(L, "total_bytes", total_bytes);
    gm_lua_set_integer(L, "free_bytes", free_bytes);
    return GM_OK;
}

/* A GPU is opened only for the question, so that a listing leaves no context on each card. */
static gm_kind open_listed(gm_handle *handle, int index, int gpus, gm_error *error) {
    if (index >= gpus) {
        return open_named(handle, index == gpus ? "cpu" : "sim", error);
    }
    gm_device *device = NULL;
    GM_TRY(gm_device_open_gpu(index, &device, error));
    handle->object = device;
    return GM_OK;
}

static int list_devices(lua_State *L) {
    gm_handle *handle = gm_lua_new(L, GM_LUA_DEVICE, sizeof *handle, 0);
    lua_newtable(L);
    gm_error error;
    int gpus;
    if (gm_device_count_gpus(&gpus, &error) != GM_OK) {
        return gm_lua_failure(L, &error);
    }
    for (int i = 0; i < gpus + 2; i++) {
        /* One card that is full, poisoned or someone else's must not hide the others. */
        if (open_listed(handle, i, gpus, &error) != GM_OK ||
            push_info(L, gm_device_latest(handle->object), &error) != GM_OK) {
            lua_createtable(L, 0, 3);
            gm_lua_set_string(L, "backend", i < gpus ? "cuda" : i == gpus ? "cpu" : "sim");
            gm_lua_set_integer(L, "ordinal", i < gpus ? (uint64_t)i : 0);
            gm_lua_set_string(L, "error", error.message);
        }
        gm_lua_close(L, handle, GM_LUA_DEVICE);
        lua_rawseti(L, -2, i + 1);
    }
    return 1;
}

static int info(lua_State *L) {
    gm_error error;
    return gm_lua_top_or_failure(L, push_info(L, self(L), &error), &error);
}

static int health(lua_State *L) {
    gm_device *device = self(L);
    gm_error error;
    gm_kind kind = gm_device_synchronize(device, &error);
    if (gm_device_check_poison(device, &error) == GM_OK) {
        lua_pushliteral(L, "healthy");
        return gm_lua_top_or_failure(L, kind, &error);
    }
    gm_call call = device->poison_call;
    lua_pushliteral(L, "poisoned");
    lua_pushstring(L, gm_error_detail(&error));
    lua_pushstring(L, gm_call_name(call));
    gm_lua_note_failure(L, &error);
    return 3;
}

static int pools(lua_State *L) {
    gm_device *device = self(L);
    if (gm_lease_count(device).has_sentinel) {
        gm_error ignored; /* poison is noted on the way, and nothing else is asked for */
        gm_device_synchronize_hidden(device, &ignored);
    }
    gm_lease_counts counts = gm_lease_count(device);
    gm_error poison;
    bool is_poisoned = gm_device_check_poison(device, &poison) != GM_OK;
    lua_createtable(L, 0, 3);
    if (counts.has_sentinel) {
        gm_lua_set_string(L, "sentinel", is_poisoned ? "poisoned" : "healthy");
    } else {
        gm_lua_set_boolean(L, "sentinel", false);
    }
    gm_lua_set_integer(L, "contexts", counts.contexts);
    gm_lua_set_integer(L, "streams", counts.streams);
    if (counts.has_sentinel && is_poisoned) {
        gm_lua_note_failure(L, &poison);
    }
    return 1;
}

static int same_device(lua_State *L) {
    const gm_handle *left = gm_lua_test(L, 1, GM_LUA_DEVICE);
    const gm_handle *right = gm_lua_test(L, 2, GM_LUA_DEVICE);
    lua_pushboolean(L, left && right && left->object && right->object &&
                           gm_device_latest(left->object) == gm_device_latest(right->object));
    return 1;
}

static int synchronize(lua_State *L) {
    gm_device *device = self(L);
    gm_error error;
    gm_kind kind = gm_device_synchronize(device, &error);
    kind = kind == GM_OK ? gm_device_check_deferred(device, &error) : kind;
    return gm_lua_result(L, kind, &error);
}

static int sibling(lua_State *L) {
    self(L);
    lua_Integer ordinal = gm_lua_integer(L, 2, "the ordinal", 0, LUA_MAXINTEGER);
    gm_handle *handle = gm_lua_new(L, GM_LUA_DEVICE, sizeof *handle, 0);
    gm_device *found = NULL;
    gm_error error;
    gm_kind kind = gm_device_sibling(self(L), ordinal, &found, &error);
    handle->object = found;
    return gm_lua_top_or_failure(L, kind, &error);
}

static int new_stream(lua_State *L) {
    static const char *const keys[] = {"priority", NULL};
    self(L);
    lua_settop(L, 2);
    gm_lua_check_options(L, 2, keys);
    int priority = gm_lua_option(L, 2, "priority")
                       ? (int)gm_lua_integer(L, 3, "priority", INT_MIN, INT_MAX)
                       : 0;
    gm_handle *handle = gm_lua_new(L, GM_LUA_STREAM, sizeof *handle, 0);
    gm_device *device = self(L);
    gm_error error;
    gm_stream *stream = NULL;
    gm_kind kind = gm_device_check_deferred(device, &error);
    kind = kind == GM_OK ? gm_stream_create_with_priority(device, priority, &stream, &error) : kind;
    handle->object = stream;
    return gm_lua_top_or_failure(L, kind, &error);
}

static void push_finding(lua_State *L, const gm_finding *finding) {
    lua_createtable(L, 0, 5);
    gm_lua_set_string(L, "kind", gm_finding_name(finding->kind));
    gm_lua_set_text(L, "message", finding->message);
    if (finding->tag.data) {
        gm_lua_set_text(L, "tag", finding->tag);
        gm_lua_set_integer(L, "offset", (uint64_t)finding->offset);
    }
    if (finding->kernel.data) {
        gm_lua_set_text(L, "kernel", finding->kernel);
        gm_lua_set_integer(L, "count", finding->count);
    }
    if (finding->space) {
        gm_lua_set_string(L, "space", finding->space);
    }
    lua_createtable(L, (int)finding->stream_count, 0);
    for (size_t i = 0; i < finding->stream_count; i++) {
        lua_pushinteger(L, (lua_Integer)finding->streams[i]);
        lua_rawseti(L, -2, (lua_Integer)i + 1);
    }
    lua_setfield(L, -2, "streams");
}

static gm_findings *own_findings(lua_State *L) {
    return self(L)->findings;
}

void gm_lua_push_findings(lua_State *L, gm_findings *(*findings_of)(lua_State *L)) {
    uint64_t omitted;
    size_t count = gm_findings_count(findings_of(L), &omitted);
    gm_handle *copy = gm_lua_own(L);
    lua_createtable(L, (int)count, 0);
    for (size_t i = 0; i < count; i++) {
        copy->object = gm_findings_copy(findings_of(L), i);
        if (copy->object == NULL) {
            omitted += count - i;
            break;
        }
        push_finding(L, copy->object);
        lua_rawseti(L, -2, (lua_Integer)i + 1);
        gm_lua_close(L, copy, GM_LUA_SCRATCH);
    }
    if (omitted > 0) {
        gm_lua_set_integer(L, "omitted", omitted);
    }
}

static int findings(lua_State *L) {
    gm_observer_settle(self(L));
    gm_lua_push_findings(L, own_findings);
    return 1;
}

static int clear_findings(lua_State *L) {
    gm_observer_settle(self(L));
    gm_findings_clear(own_findings(L));
    lua_pushboolean(L, true);
    return 1;
}

static void describe(const gm_handle *handle, char *text, size_t size) {
    const gm_device *device = handle->object;
    snprintf(text, size, "%s:%d, %s, %s", gm_backend_name(device->backend), device->ordinal,
             device->name, GM_SIZE(device->total_bytes));
}

GM_LUA_DEFINE_RETAIN_AND_RELEASE(gm_device)

void gm_lua_open_device(lua_State *L) {
    static const gm_lua_function methods[] = {
        {"info", info, 1},
        {"health", health, 1},
        {"pools", pools, 1},
        {"__eq", same_device, GM_LUA_ANY},
        {"synchronize", synchronize, 1},
        {"stream", new_stream, 2},
        {"gpu", sibling, 2},
        {"findings", findings, 1},
        {"clear_findings", clear_findings, 1},
        {0},
    };
    static const gm_lua_type type = {.id = GM_LUA_DEVICE,
                                     .name = "gpumem.device",
                                     .methods = methods,
                                     .release = release,
                                     .retain = retain,
                                     .describe = describe};
    static const gm_lua_function functions[] = {
        {"device", find_device, 1}, {"devices", list_devices, 0}, {0}};
    gm_lua_define(L, &type);
    gm_lua_export(L, GM_LUA_PUBLIC, NULL, functions);
}
