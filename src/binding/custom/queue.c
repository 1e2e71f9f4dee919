/* The frees, and the ends of allocators, that wait until Lua may be called. */
#include <stdlib.h>

#include "binding/custom/custom.h"

static void release(gm_customs *all) {
    if (gm_refcount_release(&all->refs)) {
        pthread_mutex_destroy(&all->lock);
        free(all);
    }
}

static void free_job(gm_custom_job *job) {
    gm_custom *owner = job->owner;
    if (job != &owner->end) {
        free(job);
        return;
    }
    gm_device_release(owner->device);
    release(owner->all);
    free(owner);
}

static void end_without_lua(gm_custom_job *job) {
    if (job->piece.whole) {
        gm_piece_end(&job->piece, &(gm_error){0});
    }
    free_job(job);
}

void gm_customs_queue(gm_custom_job *job) {
    gm_customs *all = job->owner->all;
    pthread_mutex_lock(&all->lock);
    bool is_closed = all->is_closed;
    if (!is_closed) {
        job->next = NULL;
        *all->end = job;
        all->end = &job->next;
        all->has_jobs = true;
    }
    pthread_mutex_unlock(&all->lock);
    if (is_closed) {
        end_without_lua(job);
    }
}

/* An allocator is never entered twice, so those above a running one must wait as well. */
static gm_custom_job *take_job(gm_customs *all) {
    pthread_mutex_lock(&all->lock);
    gm_custom_job **link = &all->first;
    while (*link && (*link)->owner->height >= all->lowest_busy) {
        link = &(*link)->next;
    }
    gm_custom_job *taken = *link;
    if (taken) {
        *link = taken->next;
        all->end = taken->next ? all->end : link;
    }
    all->has_jobs = all->first != NULL;
    pthread_mutex_unlock(&all->lock);
    return taken;
}

static gm_kind free_piece(gm_custom_job *job, gm_error *error) {
    gm_error later;
    gm_stream_retain(job->piece.stream);
    gm_kind ended = gm_piece_end(&job->piece, error);
    gm_kind freed = gm_custom_call(GM_CUSTOM_FREE, job, NULL, ended == GM_OK ? error : &later);
    gm_stream_release(job->piece.stream);
    return ended == GM_OK ? freed : ended;
}

static void unlink_custom(gm_custom *custom) {
    if (custom->link) {
        *custom->link = custom->older;
    }
    if (custom->older) {
        custom->older->link = custom->link;
    }
    custom->link = NULL;
    custom->older = NULL;
}

/* Closes its handle to the upstream, which would otherwise last until a collection. */
static gm_kind end_allocator(gm_custom_job *job, gm_error *error) {
    gm_kind kind = gm_custom_call(GM_CUSTOM_TRIM, job, NULL, error);
    lua_State *L = job->owner->all->L;
    lua_rawgeti(L, LUA_REGISTRYINDEX, job->value);
    lua_rawgeti(L, -1, GM_CUSTOM_UPSTREAM);
    gm_handle *upstream = lua_touserdata(L, -1);
    lua_pop(L, 2);
    gm_resource_release(upstream->object);
    upstream->object = NULL;
    unlink_custom(job->owner);
    return kind;
}

gm_kind gm_customs_run(gm_customs *all, gm_error *error) {
    gm_kind first = GM_OK;
    if (!all->has_jobs || gm_lua_is_in_finalizer(all->L) || !lua_checkstack(all->L, 4)) {
        return GM_OK;
    }
    gm_sim_origin origin = gm_observer_get_origin();
    gm_observer_hide();
    for (gm_custom_job *job; (job = take_job(all)); free_job(job)) {
        gm_error failure;
        gm_kind kind = (job->piece.whole ? free_piece : end_allocator)(job, &failure);
        luaL_unref(all->L, LUA_REGISTRYINDEX, job->value);
        if (kind != GM_OK && error && first == GM_OK) {
            *error = failure;
            first = kind;
        } else if (kind != GM_OK) {
            gm_device_defer(job->owner->device, &failure);
        }
    }
    gm_observer_unhide();
    gm_observer_swap_origin(&origin);
    return first;
}

static void tend(gm_lua_state *state) {
    gm_customs *all = state->customs;
    atomic_store_explicit(&all->thread, pthread_self(), memory_order_relaxed);
    if (state->postponed.count > 0 && !state->is_in_allocator && !gm_lua_is_in_finalizer(all->L)) {
        gm_lua_release_postponed(state);
    }
    gm_customs_run(all, NULL);
}

gm_customs *gm_customs_of(lua_State *L) {
    gm_lua_state *state = gm_lua_state_of(L);
    if (state->closed || gm_lua_is_in_finalizer(L)) {
        luaL_error(L, "a custom resource cannot be made in a finalizer");
    }
    if (state->customs == NULL) {
        lua_State *thread = gm_custom_make_thread(L);
        gm_customs *all = malloc(sizeof *all);
        if (all == NULL) {
            gm_lua_raise_no_memory(L);
        }
        *all =
            (gm_customs){.end = &all->first, .state = state, .L = thread, .lowest_busy = INT_MAX};
        gm_refcount_init(&all->refs);
        pthread_mutex_init(&all->lock, NULL);
        state->customs = all;
        state->tend_customs = tend;
    }
    return state->customs;
}

void gm_customs_trim_all(gm_customs *all) {
    tend(all->state);
    /* An allocator is newer than those below it, so they get its idle memory before their turn.
     * Each leaves the list first, since its trim may end any of them. */
    while (all->newest) {
        gm_custom *custom = all->newest;
        gm_error error;
        unlink_custom(custom);
        if (gm_custom_call(GM_CUSTOM_TRIM, &custom->end, NULL, &error) != GM_OK) {
            gm_device_defer(custom->device, &error);
        }
        tend(all->state);
    }
}

void gm_customs_close(gm_customs *all) {
    pthread_mutex_lock(&all->lock);
    all->is_closed = true;
    pthread_mutex_unlock(&all->lock);
    all->lowest_busy = INT_MAX;
    for (gm_custom_job *job; (job = take_job(all));) {
        end_without_lua(job);
    }
    release(all);
}
