/* Divergence, barriers, a warp's collective instructions, and the order in which things run. */
#include <string.h>

#include "ptx_harness.h"

static void finishes(const char *body, ptx_shape shape) {
    ptx_run(".shared .u32 tile[256];", body, shape);
    CHECK(ptx.outcome.ending == GM_PTX_FINISHED || !ptx_says(ptx.outcome.message, "no fault"));
}

static void every_thread_of_a_grid_runs_once(void) {
    finishes(
        "mad.lo.u32 %r0, %ctaid.z, %nctaid.y, %ctaid.y; mad.lo.u32 %r0, %r0, %nctaid.x, %ctaid.x;"
        "mad.lo.u32 %r1, %tid.z, %ntid.y, %tid.y; mad.lo.u32 %r1, %r1, %ntid.x, %t;"
        "mad.lo.u32 %r0, %r0, 42, %r1; mad.wide.u32 %d0, %r0, 4, %out; red.add.u32 [%d0], 1;",
        (ptx_shape){.grid = {11, 7, 5}, .block = {7, 3, 2}});
    for (size_t i = 0; i < 20000; i++) {
        CHECK(ptx.out.words[i] == (i < 11 * 7 * 5 * 42));
    }
}

static void lanes_meet_again_wherever_the_code_lies(void) {
    finishes("mov.u32 %r0, 0; again: add.u32 %r0, %r0, 1; setp.lt.u32 %p0, %r0, %t; @%p0 bra again;"
             "setp.lt.u32 %p0, %t, 5; @%p0 bra cold;"
             "join: activemask.b32 %r1; st.u32 [%mine], %r1; ret;"
             "cold: add.u32 %r0, %r0, 1; bra join;",
             ptx_threads(32));
    for (size_t i = 0; i < 32; i++) {
        CHECK(ptx.out.words[i] == UINT32_MAX);
    }
}

static void a_lock_inside_a_warp_excludes(void) {
    for (uint64_t seed = 0; seed < 4; seed++) {
        finishes("spin: atom.cas.b32 %r0, [%out+4], 0, 1; setp.ne.u32 %p0, %r0, 0; @%p0 bra spin;"
                 "ld.u32 %r1, [%out]; add.u32 %r1, %r1, 1; st.u32 [%out], %r1;"
                 "membar.gl; atom.exch.b32 _, [%out+4], 0;",
                 (ptx_shape){.grid = {8}, .block = {200}, .seed = seed, .step_limit = 1000000});
        CHECK(ptx.out.words[0] == 1600);
    }
}

static void a_lane_may_spin_on_a_plain_load(void) {
    finishes("setp.eq.u32 %p0, %t, 0; @%p0 bra set;"
             "spin: ld.u32 %r0, [%out]; setp.eq.u32 %p1, %r0, 0; @%p1 bra spin;"
             "set: st.u32 [%out], 1;",
             (ptx_shape){.block = {32}, .step_limit = 100000});
    CHECK(ptx.out.words[0] == 1);
}

static void blocks_may_wait_for_each_other(void) {
    finishes("red.add.u32 [%out], 1;"
             "spin: ld.volatile.u32 %r0, [%out]; setp.lt.u32 %p0, %r0, 300 * 64; @%p0 bra spin;",
             (ptx_shape){.grid = {300}, .block = {64}});
    finishes("setp.eq.u32 %p0, %id, 0; mov.u32 %r0, 0; @%p0 bra done;"
             "spin: ld.acquire.gpu.u32 %r0, [%mine-4]; setp.eq.u32 %p0, %r0, 0; @%p0 bra spin;"
             "done: add.u32 %r0, %r0, 1; st.release.gpu.u32 [%mine], %r0;",
             (ptx_shape){.grid = {3000}, .seed = 5});
    CHECK(ptx.out.words[2999] == 3000);
}

static void long_blocks_do_not_exhaust_the_step_limit_together(void) {
    finishes(
        "mov.u32 %r0, 0; again: add.u32 %r0, %r0, 1; setp.lt.u32 %p0, %r0, 3000; @%p0 bra again;",
        (ptx_shape){.grid = {100}, .step_limit = 30000});
}

static size_t reversal_errors(const char *barrier, uint64_t seed) {
    char body[256];
    snprintf(body, sizeof body,
             "st.shared.u32 tile[%%t], %%t; %s sub.u32 %%r0, 255, %%t;"
             "ld.shared.u32 %%r1, tile[%%r0]; st.u32 [%%mine], %%r1;",
             barrier);
    finishes(body, (ptx_shape){.block = {256}, .seed = seed});
    size_t errors = 0;
    for (uint32_t i = 0; i < 256; i++) {
        errors += ptx.out.words[i] != 255 - i;
    }
    return errors;
}

static void a_missing_barrier_shows_as_the_seed_decides(void) {
    CHECK(reversal_errors("bar.sync 0;", 1) == 0);
    uint32_t first[256];
    CHECK(reversal_errors("", 1) > 0);
    memcpy(first, ptx.out.words, sizeof first);
    CHECK(reversal_errors("", 2) > 0 && memcmp(first, ptx.out.words, sizeof first) != 0);
    CHECK(reversal_errors("", 1) > 0 && memcmp(first, ptx.out.words, sizeof first) == 0);
}

static void barriers_count_and_reduce(void) {
    finishes("setp.ge.u32 %p0, %t, 70; @%p0 exit; setp.lt.u32 %p1, %t, 9;"
             "bar.red.popc.u32 %r0, 0, !%p1; barrier.red.and.pred %p2, 1, !%p0;"
             "bar.red.or.pred %p3, 1, 128, %p0; @%p2 add.u32 %r0, %r0, 100;"
             "@!%p3 st.u32 [%mine], %r0;",
             ptx_threads(128));
    CHECK(ptx.out.words[0] == 161 && ptx.out.words[69] == 161 && ptx.out.words[70] == 0);
    for (uint64_t seed = 0; seed < 8; seed++) {
        finishes(
            "setp.lt.u32 %p0, %t, 32; @%p0 bra produce; setp.ge.u32 %p0, %t, 64; @%p0 bra last;"
            "bar.sync 3, 64; ld.shared.u32 %r0, tile[%t - 32]; st.u32 [%mine], %r0; bra last;"
            "produce: st.shared.u32 tile[%t], %t; bar.arrive 3, 64; last: bar.sync 0;",
            (ptx_shape){.block = {96}, .seed = seed});
        CHECK(ptx.out.words[63] == 31);
    }
}

static void shuffles_keep_to_their_segments(void) {
    finishes(
        "shfl.sync.up.b32 %r0|%p0, %t, 3, 0x1800, -1; shfl.sync.down.b32 %r1, %t, 3, 0x181F, -1;"
        "shfl.sync.idx.b32 %r2, %t, 10, 0x181F, -1; shfl.bfly.b32 %r3, %t, 5, 31;"
        "@%p0 add.u32 %r0, %r0, 100; st.v4.u8 [%mine], {%r0, %r1, %r2, %r3};",
        ptx_threads(32));
    for (size_t i = 0; i < 32; i++) {
        const uint8_t *got = &ptx.out.bytes[4 * i];
        CHECK(got[0] == (i % 8 >= 3 ? i + 97 : i) && got[1] == (i % 8 < 5 ? i + 3 : i));
        CHECK(got[2] == i / 8 * 8 + 2 && got[3] == (i ^ 5));
    }
}

static void lanes_wait_for_their_mask_on_other_branches(void) {
    finishes("setp.lt.u32 %p0, %t, 16; @%p0 bra low; add.u32 %r1, %t, 100;"
             "shfl.sync.bfly.b32 %r0, %r1, 16, 31, -1; bra done;"
             "low: shfl.sync.bfly.b32 %r0, %t, 16, 31, -1; done: st.u32 [%mine], %r0;",
             ptx_threads(32));
    CHECK(ptx.out.words[3] == 119 && ptx.out.words[19] == 3);
}

static void votes_count_live_members(void) {
    finishes("setp.ge.u32 %p0, %t, 20; @%p0 bra done; and.b32 %r0, %t, 1; setp.eq.u32 %p1, %r0, 1;"
             "vote.sync.ballot.b32 %r1, %p1, -1; match.any.sync.b32 %r2, %r0, -1;"
             "selp.b32 %r3, 0xAAAAAAAA, 0x55555555, %p1; redux.sync.add.u32 %r4, %t, %r3;"
             "vote.sync.uni.pred %p2, %p1, %r3; elect.sync %r5|%p3, %r3; @%p3 add.u32 %r5, %r5, 10;"
             "mad.wide.u32 %d0, %t, 16, %out; @%p2 st.v4.u32 [%d0], {%r1, %r2, %r4, %r5}; done:",
             ptx_threads(32));
    const uint32_t expected[] = {0xAAAAA, 0x55555, 90,      10,      0xAAAAA, 0xAAAAA,
                                 100,     11,      0xAAAAA, 0x55555, 90,      0};
    CHECK(memcmp(ptx.out.words, expected, sizeof expected) == 0);
}

static void a_ballot_leaves_out_a_lane_outside_its_mask(void) {
    finishes("setp.eq.u32 %p0, %t, %t; vote.sync.ballot.b32 %r0, %p0, 0xF0; st.u32 [%mine], %r0;",
             ptx_threads(1));
    CHECK(ptx.out.words[0] == 0);
    finishes("setp.eq.u32 %p0, %t, %t; vote.sync.ballot.b32 %r0, %p0, 0xF1; st.u32 [%mine], %r0;",
             ptx_threads(1));
    CHECK(ptx.out.words[0] == 1);
}

static void costly_instructions_use_up_the_step_limit_sooner(void) {
    ptx_shape warp = {.block = {32}, .step_limit = 100000};
    CHECK(ptx_run("", "mad.wide.u32 %d0, %t, 64, %out; again: st.u32 [%d0], 1; bra again;", warp) ==
          GM_PTX_TIMEOUT);
    CHECK(ptx.access_count > warp.step_limit / 2 && ptx.access_count <= warp.step_limit);
    CHECK(ptx_run("", "again: red.add.u32 [%mine], 1; bra again;", warp) == GM_PTX_TIMEOUT);
    CHECK(ptx.out.words[0] > warp.step_limit / 64 && ptx.out.words[0] < warp.step_limit / 32);
    CHECK(ptx_run(".extern .func (.reg .b32 n) vprintf(.reg .b64 format, .reg .b64 values);"
                  ".global .u8 dot[] = {46, 0};",
                  "cvta.global.u64 %d0, dot; again: call (%r0), vprintf, (%d0, %d0); bra again;",
                  warp) == GM_PTX_TIMEOUT);
    CHECK(strlen(ptx.printed) > 0 && strlen(ptx.printed) < warp.step_limit / 200);
}

static gm_ptx_ending meet(const char *first, const char *second) {
    char body[256];
    snprintf(body, sizeof body, "setp.lt.u32 %%p0, %%t, 9; @%%p0 %s, -1; @!%%p0 %s, -1;", first,
             second);
    return ptx_run("", body, ptx_threads(32));
}

static void lanes_meet_only_at_the_same_qualifiers(void) {
    CHECK(meet("redux.sync.min.u32 %r0, %t", "redux.sync.min.u32 %r1, 5") == GM_PTX_FINISHED);
    CHECK(meet("redux.sync.min.u32 %r0, %t", "redux.sync.min.s32 %r1, 5") == GM_PTX_TIMEOUT);
    CHECK(meet("match.any.sync.b32 %r0, %t", "match.any.sync.b64 %r1, 5") == GM_PTX_TIMEOUT);
}

static void what_never_ends_times_out(void) {
    ptx_shape huge = {.grid = {INT32_MAX, 65535, 65535}, .block = {64}, .step_limit = 100000};
    CHECK(ptx_run("", "again: bra again;", huge) == GM_PTX_TIMEOUT);
    CHECK(ptx_says(ptx.outcome.message, "PTX line 6: timed out"));
    CHECK(ptx_run("", "shr.u32 %r0, %t, 5; bar.sync %r0;", ptx_threads(64)) == GM_PTX_TIMEOUT);
    CHECK(ptx_says(ptx.outcome.message, "deadlock: it waits at barrier"));
    CHECK(ptx_run("", "setp.eq.u32 %p0, %t, 3; @%p0 bar.warp.sync -1; bar.sync 0;",
                  ptx_threads(32)) == GM_PTX_TIMEOUT);
    CHECK(ptx_says(ptx.outcome.message, "thread (3,0,0), PTX line 6: a deadlock"));
}

int main(void) {
    every_thread_of_a_grid_runs_once();
    lanes_meet_again_wherever_the_code_lies();
    a_lock_inside_a_warp_excludes();
    a_lane_may_spin_on_a_plain_load();
    blocks_may_wait_for_each_other();
    long_blocks_do_not_exhaust_the_step_limit_together();
    a_missing_barrier_shows_as_the_seed_decides();
    barriers_count_and_reduce();
    shuffles_keep_to_their_segments();
    lanes_wait_for_their_mask_on_other_branches();
    votes_count_live_members();
    a_ballot_leaves_out_a_lane_outside_its_mask();
    costly_instructions_use_up_the_step_limit_sooner();
    lanes_meet_only_at_the_same_qualifiers();
    what_never_ends_times_out();
    return 0;
}
