/* The copies and fills that name no stream. They go to the default stream, and the host waits no
 * more than CUDA promises, so a program that counts on more gets a finding. */
#include "standin.h"

/* From pageable memory, the call waits for earlier work but not for the copy to land. */
gm_cu_result standin_cuMemcpyHtoD_v2(gm_cu_ptr to, const void *from, size_t bytes) {
    STANDIN_TRY(gm_sim_driver.cuStreamSynchronize(NULL));
    STANDIN_TRY(gm_sim_driver.cuMemcpyHtoDAsync(to, from, bytes, NULL));
    return gm_sim_has_locked(standin_gpu(), from) ? gm_sim_driver.cuStreamSynchronize(NULL)
                                                  : GM_CU_SUCCESS;
}

gm_cu_result standin_cuMemcpyDtoH_v2(void *to, gm_cu_ptr from, size_t bytes) {
    STANDIN_TRY(gm_sim_driver.cuMemcpyDtoHAsync(to, from, bytes, NULL));
    return gm_sim_driver.cuStreamSynchronize(NULL);
}

gm_cu_result standin_cuMemcpyDtoD_v2(gm_cu_ptr to, gm_cu_ptr from, size_t bytes) {
    return gm_sim_driver.cuMemcpyDtoDAsync(to, from, bytes, NULL);
}

gm_cu_result standin_cuMemsetD8_v2(gm_cu_ptr ptr, unsigned char byte, size_t bytes) {
    return gm_sim_driver.cuMemsetD8Async(ptr, byte, bytes, NULL);
}
