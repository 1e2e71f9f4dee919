/* The driver's calls: CALL(name, suffix, version, parameters, body), as in driver/calls.h. Those
 * of that list that are not here go straight to the simulator. ANYTIME works before cuInit. */

/* clang-format off */

/* Starting, and finding calls */
ANYTIME(cuInit, , 2000, (unsigned flags), THEN(SIM(cuInit)(flags), emu_start()))
ANYTIME(cuDriverGetVersion, , 2020, (int *version), SIM(cuDriverGetVersion)(version))
ANYTIME(cuGetErrorName, , 6000, (gm_cu_result code, const char **name),
        emu_name_driver_error(code, name))
ANYTIME(cuGetErrorString, , 6000, (gm_cu_result code, const char **text),
        emu_explain_driver_error(code, text))
ANYTIME(cuGetProcAddress, , 11030, (const char *name, void **function, int version, uint64_t flags),
        emu_find_call(name, function, version, flags, NULL))
ANYTIME(cuGetProcAddress, _v2, 12000,
        (const char *name, void **function, int version, uint64_t flags, int *status),
        emu_find_call(name, function, version, flags, status ? status : &(int){0}))
ANYTIME(cuGetExportTable, , 3000, (const void **table, const void *id),
        emu_refuse_private_table(table))
CALL(cuProfilerStart, , 4000, (void), OK)
CALL(cuProfilerStop, , 4000, (void), OK)

/* Devices */
CALL(cuDeviceGetCount, , 2000, (int *count), ANSWER(count, emu_device_count()))
CALL(cuDeviceGet, , 2000, (int *device, int ordinal),
     THEN(emu_check_device(ordinal), SIM(cuDeviceGet)(device, ordinal)))
CALL(cuDeviceComputeCapability, , 2000, (int *major, int *minor, int device),
     emu_get_capability(major, minor, device))
CALL(cuDeviceGetUuid, , 9020, (void *uuid, int device), emu_get_uuid(uuid, device))
CALL(cuDeviceGetUuid, _v2, 11040, (void *uuid, int device), emu_get_uuid(uuid, device))
CALL(cuDeviceGetPCIBusId, , 4010, (char *text, int size, int device),
     emu_get_bus_id(text, size, device))
CALL(cuDeviceGetByPCIBusId, , 4010, (int *device, const char *text),
     emu_find_by_bus_id(device, text))
CALL(cuDeviceCanAccessPeer, , 4000, (int *answer, int device, int peer),
     emu_can_reach(answer, device, peer))
CALL(cuDeviceGetP2PAttribute, , 8000, (int *value, int attribute, int device, int peer),
     emu_get_link(value, attribute, device, peer))

/* Contexts */
CALL(cuDevicePrimaryCtxRetain, , 7000, (gm_cu_context *context, int device),
     emu_retain(context, device))
CALL(cuDevicePrimaryCtxRelease, _v2, 11000, (int device), emu_release(device))
CALL(cuDevicePrimaryCtxReset, _v2, 11000, (int device), emu_reset(device))
CALL(cuDevicePrimaryCtxSetFlags, _v2, 11000, (int device, unsigned flags),
     emu_set_flags(device, flags))
CALL(cuDevicePrimaryCtxGetState, , 7000, (int device, unsigned *flags, int *is_active),
     emu_get_state(device, flags, is_active))
CALL(cuCtxCreate, _v2, 3020, (gm_cu_context *context, unsigned flags, int device),
     emu_create_context(context, flags, device))
CALL(cuCtxCreate, _v3, 11040,
     (gm_cu_context *context, void *affinities, int count, unsigned flags, int device),
     emu_create_context(context, flags, device))
CALL(cuCtxCreate, _v4, 12050, (gm_cu_context *context, void *options, unsigned flags, int device),
     emu_create_context(context, flags, device))
CALL(cuCtxDestroy, _v2, 4000, (gm_cu_context context), emu_destroy_context(context))
CALL(cuCtxSetCurrent, , 4000, (gm_cu_context context), emu_set_context(context))
CALL(cuCtxPushCurrent, _v2, 4000, (gm_cu_context context), emu_push_context(context))
CALL(cuCtxPopCurrent, _v2, 4000, (gm_cu_context *context), emu_pop_context(context))
CALL(cuCtxGetDevice, , 2000, (int *device), emu_device_of(NULL, device))
CALL(cuCtxGetDevice, _v2, 13000, (int *device, gm_cu_context context),
     emu_device_of(context, device))
CALL(cuCtxGetFlags, , 7000, (unsigned *flags), emu_get_state(emu_current_device(), flags, NULL))
CALL(cuCtxGetApiVersion, , 3020, (gm_cu_context context, unsigned *version), ANSWER(version, 3020))
CALL(cuCtxSynchronize, , 2000, (void), emu_synchronize(NULL))
CALL(cuCtxSynchronize, _v2, 13000, (gm_cu_context context), emu_synchronize(context))
CALL(cuCtxGetLimit, , 3010, (size_t *value, int limit), emu_get_limit(value, limit))
CALL(cuCtxSetLimit, , 3010, (int limit, size_t value), emu_set_limit(limit, value))
CALL(cuCtxGetCacheConfig, , 3020, (int *config), ANSWER(config, 0))
CALL(cuCtxSetCacheConfig, , 3020, (int config), OK)
CALL(cuCtxResetPersistingL2Cache, , 11000, (void), OK)
CALL(cuCtxGetStreamPriorityRange, , 5050, (int *least, int *greatest),
     emu_get_priorities(least, greatest))
CALL(cuCtxEnablePeerAccess, , 4000, (gm_cu_context peer, unsigned flags),
     emu_reach_context(peer, true))
CALL(cuCtxDisablePeerAccess, , 4000, (gm_cu_context peer), emu_reach_context(peer, false))

/* Memory */
CALL(cuMemAlloc, _v2, 3020, (gm_cu_ptr *ptr, size_t bytes), emu_allocate(ptr, bytes, EMU_DEVICE, 0))
CALL(cuMemAllocPitch, _v2, 3020,
     (gm_cu_ptr *ptr, size_t *pitch, size_t width, size_t height, unsigned element_bytes),
     emu_allocate_rows(ptr, pitch, width, height))
CALL(cuMemAllocManaged, , 6000, (gm_cu_ptr *ptr, size_t bytes, unsigned flags),
     emu_allocate(ptr, bytes, EMU_MANAGED, flags))
CALL(cuMemAllocHost, _v2, 3020, (void **host, size_t bytes),
     emu_allocate(host, bytes, EMU_PINNED, 0))
CALL(cuMemHostAlloc, , 2020, (void **host, size_t bytes, unsigned flags),
     emu_allocate(host, bytes, EMU_PINNED, flags))
CALL(cuMemFree, _v2, 3020, (gm_cu_ptr ptr), emu_free(ptr, EMU_DEVICE))
CALL(cuMemFreeHost, , 2000, (void *host), emu_free(AT(host), EMU_PINNED))
CALL(cuMemHostRegister, _v2, 6050, (void *host, size_t bytes, unsigned flags),
     emu_register_host(host, bytes, flags))
CALL(cuMemHostUnregister, , 4000, (void *host),
     emu_end_free(AT(host), SIM(cuMemHostUnregister)(host)))
CALL(cuMemHostGetDevicePointer, _v2, 3020, (gm_cu_ptr *ptr, void *host, unsigned flags),
     emu_get_device_pointer(ptr, host))
CALL(cuMemHostGetFlags, , 2030, (unsigned *flags, void *host), emu_get_host_flags(flags, host))
CALL(cuMemGetAddressRange, _v2, 3020, (gm_cu_ptr *base, size_t *bytes, gm_cu_ptr ptr),
     emu_get_range(base, bytes, ptr))
CALL(cuPointerGetAttribute, , 4000, (void *value, int attribute, gm_cu_ptr ptr),
     emu_get_pointer_attributes(1, &attribute, &value, ptr, true))
CALL(cuPointerGetAttributes, , 7000, (unsigned count, int *attributes, void **values, gm_cu_ptr ptr),
     emu_get_pointer_attributes(count, attributes, values, ptr, false))
CALL(cuMemAdvise, , 8000, (gm_cu_ptr ptr, size_t bytes, int advice, int device),
     emu_check_managed(ptr, bytes, NULL))
CALL(cuMemAdvise, _v2, 12020, (gm_cu_ptr ptr, size_t bytes, int advice, gm_cu_location location),
     emu_check_managed(ptr, bytes, NULL))
CALL(cuMemPrefetchAsync, _v2, 12020,
     (gm_cu_ptr ptr, size_t bytes, gm_cu_location location, unsigned flags, gm_cu_stream stream),
     emu_prefetch(ptr, bytes, location, stream))
CALL(cuStreamAttachMemAsync, , 6000,
     (gm_cu_stream stream, gm_cu_ptr ptr, size_t bytes, unsigned flags),
     emu_check_managed(ptr, bytes, stream))

/* Virtual memory */
CALL(cuMemCreate, , 10020,
     (gm_cu_physical *physical, size_t bytes, const gm_cu_physical_properties *properties,
      gm_cu_flags flags),
     emu_create_physical(physical, bytes, properties, flags))
CALL(cuMemRelease, , 10020, (gm_cu_physical physical),
     emu_end_free(EMU_PHYSICAL_KEY(physical), SIM(cuMemRelease)(physical)))
CALL(cuMemMap, , 10020,
     (gm_cu_ptr ptr, size_t bytes, size_t offset, gm_cu_physical physical, gm_cu_flags flags),
     THEN(SIM(cuMemMap)(ptr, bytes, offset, physical, flags), emu_note_mapping(ptr, physical)))
CALL(cuMemUnmap, , 10020, (gm_cu_ptr ptr, size_t bytes),
     THEN(SIM(cuMemUnmap)(ptr, bytes), emu_note_unmapping(ptr, bytes)))

/* Stream-ordered memory */
CALL(cuMemAllocAsync, , 11020, (gm_cu_ptr *ptr, size_t bytes, gm_cu_stream stream),
     emu_allocate_on(ptr, bytes, NULL, stream))
CALL(cuMemAllocFromPoolAsync, , 11020,
     (gm_cu_ptr *ptr, size_t bytes, gm_cu_pool pool, gm_cu_stream stream),
     emu_allocate_on(ptr, bytes, pool, stream))
CALL(cuMemFreeAsync, , 11020, (gm_cu_ptr ptr, gm_cu_stream stream), emu_free_on(ptr, stream))
CALL(cuDeviceGetDefaultMemPool, , 11020, (gm_cu_pool *pool, int device),
     emu_get_pool(pool, device, true))
CALL(cuDeviceGetMemPool, , 11020, (gm_cu_pool *pool, int device), emu_get_pool(pool, device, false))
CALL(cuDeviceSetMemPool, , 11020, (int device, gm_cu_pool pool), emu_set_pool(device, pool))
CALL(cuMemPoolDestroy, , 11020, (gm_cu_pool pool), emu_destroy_pool(pool))
CALL(cuMemPoolSetAccess, , 11020, (gm_cu_pool pool, const gm_cu_access *access, size_t count),
     SIM(cuMemPoolSetAccess)(pool, access, count))
CALL(cuMemPoolGetAccess, , 11020, (int *flags, gm_cu_pool pool, gm_cu_location *location),
     SIM(cuMemPoolGetAccess)(flags, pool, location))

/* Copies and fills. Each has a synchronous form, and one that takes a stream last. */
#define SPREAD(...) __VA_ARGS__
#define BOTH(name, suffix, version, parameters, ...) \
    CALL(name, suffix, version, parameters, emu_issue_now(__VA_ARGS__)) \
    CALL(name##Async, suffix, version, (SPREAD parameters, gm_cu_stream stream), \
         emu_issue(__VA_ARGS__, stream))
BOTH(cuMemcpy, , 4000, (gm_cu_ptr to, gm_cu_ptr from, size_t bytes),
     emu_copy(to, from, bytes, EMU_ANY_DIRECTION))
BOTH(cuMemcpyHtoD, _v2, 3020, (gm_cu_ptr to, const void *from, size_t bytes),
     emu_copy(to, AT(from), bytes, EMU_HOST_TO_DEVICE))
BOTH(cuMemcpyDtoH, _v2, 3020, (void *to, gm_cu_ptr from, size_t bytes),
     emu_copy(AT(to), from, bytes, EMU_DEVICE_TO_HOST))
BOTH(cuMemcpyDtoD, _v2, 3020, (gm_cu_ptr to, gm_cu_ptr from, size_t bytes),
     emu_copy(to, from, bytes, EMU_DEVICE_TO_DEVICE))
BOTH(cuMemcpyPeer, , 4000,
     (gm_cu_ptr to, gm_cu_context target, gm_cu_ptr from, gm_cu_context source, size_t bytes),
     emu_copy_peer(to, emu_ordinal_of(target), from, emu_ordinal_of(source), bytes))
BOTH(cuMemcpy2D, _v2, 3020, (const gm_cu_copy_2d *copy), emu_driver_copy_rows(copy))
BOTH(cuMemcpy3D, _v2, 3020, (const gm_cu_peer_copy_3d *copy), emu_driver_copy_box(copy))
BOTH(cuMemcpy3DPeer, , 4000, (const gm_cu_peer_copy_3d *copy), emu_driver_copy_box(copy))
CALL(cuMemcpy2DUnaligned, _v2, 3020, (const gm_cu_copy_2d *copy),
     emu_issue_now(emu_driver_copy_rows(copy)))

#define FILLS(bits, type) \
    CALL(cuMemsetD##bits, _v2, 3020, (gm_cu_ptr ptr, type value, size_t count), \
         emu_issue_now(emu_fill(ptr, value, sizeof value, count))) \
    CALL(cuMemsetD##bits##Async, , 3020, \
         (gm_cu_ptr ptr, type value, size_t count, gm_cu_stream stream), \
         emu_issue(emu_fill(ptr, value, sizeof value, count), stream)) \
    CALL(cuMemsetD2D##bits, _v2, 3020, \
         (gm_cu_ptr ptr, size_t pitch, type value, size_t width, size_t height), \
         emu_issue_now(emu_fill_rows( \
             &(emu_fill_node){ptr, pitch, value, sizeof value, width, height}))) \
    CALL(cuMemsetD2D##bits##Async, , 3020, \
         (gm_cu_ptr ptr, size_t pitch, type value, size_t width, size_t height, \
          gm_cu_stream stream), \
         emu_issue(emu_fill_rows(&(emu_fill_node){ptr, pitch, value, sizeof value, width, height}), \
                   stream))
FILLS(8, unsigned char)
FILLS(16, unsigned short)
FILLS(32, unsigned)
#undef FILLS
#undef BOTH

/* Streams and events */
CALL(cuStreamCreate, , 2000, (gm_cu_stream *stream, unsigned flags),
     emu_create_stream(stream, flags, 0))
CALL(cuStreamCreateWithPriority, , 5050, (gm_cu_stream *stream, unsigned flags, int priority),
     emu_create_stream(stream, flags, priority))
CALL(cuStreamSynchronize, , 2000, (gm_cu_stream stream),
     THEN(emu_check_uncaptured(stream), SIM(cuStreamSynchronize)(stream)))
CALL(cuStreamQuery, , 2000, (gm_cu_stream stream),
     THEN(emu_check_uncaptured(stream), SIM(cuStreamQuery)(stream)))
CALL(cuStreamGetFlags, , 5050, (gm_cu_stream stream, unsigned *flags),
     emu_describe_stream(stream, flags, NULL, NULL))
CALL(cuStreamGetCtx, , 9020, (gm_cu_stream stream, gm_cu_context *context),
     emu_describe_stream(stream, NULL, NULL, context))
CALL(cuStreamGetCtx, _v2, 12050, (gm_cu_stream stream, gm_cu_context *context, void **green),
     THEN(green ? ANSWER(green, NULL) : OK, emu_describe_stream(stream, NULL, NULL, context)))
CALL(cuStreamSetAttribute, , 11000, (gm_cu_stream stream, int attribute, const void *value), OK)
CALL(cuStreamWaitEvent, , 3020, (gm_cu_stream stream, gm_cu_event event, unsigned flags),
     flags > GM_CU_EVENT_WAIT_EXTERNAL ? GM_CU_INVALID_VALUE : emu_wait(stream, event, flags))
CALL(cuStreamAddCallback, , 5000,
     (gm_cu_stream stream, emu_stream_callback callback, void *data, unsigned flags),
     emu_add_callback(stream, callback, data))
CALL(cuLaunchHostFunc, , 10000, (gm_cu_stream stream, gm_cu_host_function function, void *data),
     emu_issue(emu_host_call(&(emu_host_node){function, data}), stream))
CALL(cuEventRecord, , 2000, (gm_cu_event event, gm_cu_stream stream),
     emu_record(event, stream, false))
CALL(cuEventRecordWithFlags, , 11010, (gm_cu_event event, gm_cu_stream stream, unsigned flags),
     emu_record(event, stream, flags))
CALL(cuEventQuery, , 2000, (gm_cu_event event),
     THEN(emu_check_event(event), SIM(cuEventQuery)(event)))
CALL(cuEventSynchronize, , 2000, (gm_cu_event event),
     THEN(emu_check_event(event), SIM(cuEventSynchronize)(event)))
CALL(cuEventElapsedTime, _v2, 12080, (float *milliseconds, gm_cu_event start, gm_cu_event end),
     SIM(cuEventElapsedTime)(milliseconds, start, end))

/* Modules. A library is a module of the current context, and its kernels are functions. */
CALL(cuModuleLoad, , 2000, (gm_cu_module *module, const char *path), emu_load_file(module, path))
CALL(cuModuleLoadData, , 2000, (gm_cu_module *module, const void *image),
     emu_load_module(module, image, 0, NULL, NULL))
CALL(cuModuleLoadFatBinary, , 2000, (gm_cu_module *module, const void *image),
     emu_load_module(module, image, 0, NULL, NULL))
CALL(cuModuleLoadDataEx, , 2010,
     (gm_cu_module *module, const void *image, unsigned count, int *options, void **values),
     emu_load_module(module, image, count, options, values))
CALL(cuModuleGetFunction, , 2000, (gm_cu_function *function, gm_cu_module module, const char *name),
     emu_get_function(function, module, name))
CALL(cuModuleGetLoadingMode, , 11070, (int *mode), ANSWER(mode, EMU_LAZY_LOADING))
CALL(cuLibraryLoadData, , 12000,
     (gm_cu_module *module, const void *image, int *options, void **values, unsigned count,
      int *own_options, void **own_values, unsigned own_count),
     THEN(emu_prepare_runtime(), emu_load_module(module, image, count, options, values)))
CALL(cuLibraryUnload, , 12000, (gm_cu_module module), SIM(cuModuleUnload)(module))
CALL(cuLibraryGetModule, , 12000, (gm_cu_module *module, gm_cu_module library),
     ANSWER(module, library))
CALL(cuLibraryGetKernel, , 12000, (gm_cu_function *function, gm_cu_module module, const char *name),
     emu_get_function(function, module, name))
CALL(cuLibraryGetGlobal, , 12000,
     (gm_cu_ptr *ptr, size_t *bytes, gm_cu_module module, const char *name),
     SIM(cuModuleGetGlobal)(ptr, bytes, module, name))
CALL(cuKernelGetFunction, , 12000, (gm_cu_function *function, gm_cu_function kernel),
     ANSWER(function, kernel))
CALL(cuKernelGetAttribute, , 12000, (int *value, int attribute, gm_cu_function kernel, int device),
     SIM(cuFuncGetAttribute)(value, attribute, kernel))
CALL(cuKernelSetAttribute, , 12000, (int attribute, int value, gm_cu_function kernel, int device),
     SIM(cuFuncSetAttribute)(kernel, attribute, value))

/* Kernels */
CALL(cuLaunchKernel, , 4000,
     (gm_cu_function function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by,
      unsigned bz, unsigned shared_bytes, gm_cu_stream stream, void **arguments, void **extra),
     emu_launch(KERNEL(function, {gx, gy, gz}, {bx, by, bz}, shared_bytes, arguments, extra),
                false, stream))
CALL(cuLaunchCooperativeKernel, , 9000,
     (gm_cu_function function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by,
      unsigned bz, unsigned shared_bytes, gm_cu_stream stream, void **arguments),
     emu_launch(KERNEL(function, {gx, gy, gz}, {bx, by, bz}, shared_bytes, arguments, NULL),
                true, stream))
CALL(cuLaunchKernelEx, , 11060,
     (const emu_launch_config *config, gm_cu_function function, void **arguments, void **extra),
     emu_launch_configured(config, function, arguments, extra))
CALL(cuFuncSetCacheConfig, , 3000, (gm_cu_function function, int config), OK)
CALL(cuFuncGetName, , 12030, (const char **name, gm_cu_function function),
     emu_get_function_name(name, function))
CALL(cuOccupancyMaxActiveBlocksPerMultiprocessor, , 6050,
     (int *blocks, gm_cu_function function, int threads, size_t shared_bytes),
     emu_count_residents(blocks, function, threads, shared_bytes))
CALL(cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags, , 7000,
     (int *blocks, gm_cu_function function, int threads, size_t shared_bytes, unsigned flags),
     emu_count_residents(blocks, function, threads, shared_bytes))
CALL(cuOccupancyMaxPotentialBlockSize, , 6050,
     (int *least_grid, int *threads, gm_cu_function function, size_t (*shared_for)(int),
      size_t shared_bytes, int most_threads),
     emu_suggest_block(least_grid, threads, function, shared_for, shared_bytes, most_threads))

/* Capture and graphs */
#define NODE emu_node **node, emu_graph *graph, emu_node *const *before, size_t count
CALL(cuStreamBeginCapture, _v2, 10010, (gm_cu_stream stream, int mode),
     emu_begin_capture(stream, mode))
CALL(cuStreamEndCapture, , 10000, (gm_cu_stream stream, emu_graph **graph),
     emu_end_capture(stream, graph))
CALL(cuStreamIsCapturing, , 10000, (gm_cu_stream stream, int *status),
     emu_describe_capture(stream, status, NULL, NULL, NULL, NULL))
CALL(cuThreadExchangeStreamCaptureMode, , 10010, (int *mode), emu_exchange_capture_mode(mode))
CALL(cuGraphCreate, , 10000, (emu_graph **graph, unsigned flags), emu_create_graph(graph))
CALL(cuGraphClone, , 10000, (emu_graph **clone, emu_graph *graph), emu_clone_graph(clone, graph))
CALL(cuGraphDestroy, , 10000, (emu_graph *graph), emu_destroy_graph(graph))
CALL(cuGraphAddKernelNode, , 10000, (NODE, const emu_kernel_node *kernel),
     emu_add_node(node, graph, before, count, emu_kernel(kernel, false)))
CALL(cuGraphAddKernelNode, _v2, 12000, (NODE, const void *kernel),
     emu_add_node(node, graph, before, count, emu_kernel(kernel, false)))
CALL(cuGraphAddMemcpyNode, , 10000, (NODE, const gm_cu_peer_copy_3d *copy, gm_cu_context context),
     emu_add_node(node, graph, before, count, emu_driver_copy_box(copy)))
CALL(cuGraphAddMemsetNode, , 10000, (NODE, const emu_fill_node *fill, gm_cu_context context),
     emu_add_node(node, graph, before, count, emu_fill_rows(fill)))
CALL(cuGraphAddHostNode, , 10000, (NODE, const emu_host_node *host),
     emu_add_node(node, graph, before, count, emu_host_call(host)))
CALL(cuGraphAddChildGraphNode, , 10000, (NODE, emu_graph *child),
     emu_add_node(node, graph, before, count, emu_child(child)))
CALL(cuGraphAddEmptyNode, , 10000, (NODE),
     emu_add_node(node, graph, before, count, emu_event_step(EMU_EMPTY_NODE, NULL)))
CALL(cuGraphGetNodes, , 10000, (emu_graph *graph, emu_node **nodes, size_t *count),
     emu_list_nodes(graph, nodes, count, false))
CALL(cuGraphNodeGetType, , 10000, (emu_node *node, int *kind), emu_get_node_kind(node, kind))
CALL(cuGraphInstantiate, _v2, 11000,
     (emu_graph **clone, emu_graph *graph, emu_node **culprit, char *log, size_t log_bytes),
     emu_instantiate(clone, graph, 0))
CALL(cuGraphInstantiateWithFlags, , 11040,
     (emu_graph **clone, emu_graph *graph, unsigned long long flags),
     emu_instantiate(clone, graph, flags))
CALL(cuGraphUpload, , 11010, (emu_graph *clone, gm_cu_stream stream), emu_check_graph(clone))
CALL(cuGraphLaunch, , 10000, (emu_graph *clone, gm_cu_stream stream),
     emu_launch_graph(clone, stream))
CALL(cuGraphExecKernelNodeSetParams, , 10010,
     (emu_graph *clone, emu_node *node, const emu_kernel_node *kernel),
     emu_change_node(clone, node, emu_kernel(kernel, false)))
CALL(cuGraphExecKernelNodeSetParams, _v2, 12000,
     (emu_graph *clone, emu_node *node, const void *kernel),
     emu_change_node(clone, node, emu_kernel(kernel, false)))
CALL(cuGraphExecMemcpyNodeSetParams, , 10020,
     (emu_graph *clone, emu_node *node, const gm_cu_peer_copy_3d *copy, gm_cu_context context),
     emu_change_node(clone, node, emu_driver_copy_box(copy)))
CALL(cuGraphExecUpdate, _v2, 12000, (emu_graph *clone, emu_graph *graph, emu_update_result *outcome),
     emu_update_graph(clone, graph, outcome))
CALL(cuGraphExecDestroy, , 10000, (emu_graph *clone), emu_destroy_graph(clone))
#undef NODE

/* clang-format on */
