/* Makes streams, with the names that findings give them. */
#include "emulate/emulate.h"

gm_cu_result emu_create_stream(gm_cu_stream *stream, unsigned flags, int priority) {
    static uint64_t made;
    EMU_TRY(priority == 0 ? SIM(cuStreamCreate)(stream, flags)
                          : SIM(cuStreamCreateWithPriority)(stream, flags, priority));
    return SIM(label_stream)(*stream, "stream", ++made);
}

gm_cu_result emu_create_branch(gm_cu_stream *stream, uint64_t number) {
    EMU_TRY(SIM(cuStreamCreate)(stream, GM_CU_STREAM_NON_BLOCKING));
    return SIM(label_stream)(*stream, "a graph's branch", number);
}

gm_cu_result emu_describe_stream(gm_cu_stream stream, unsigned *flags, int *device,
                                 gm_cu_context *context) {
    gm_sim_stream_facts facts;
    EMU_TRY(SIM(describe_stream)(stream, &facts));
    (void)gm_sim_answer(flags, facts.flags);
    (void)gm_sim_answer(device, facts.card);
    (void)gm_sim_answer(context, emu_context_of(facts.card));
    return GM_CU_SUCCESS;
}
