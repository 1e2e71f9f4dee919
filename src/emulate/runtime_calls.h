/* The runtime's calls: CALL(name, parameters, body). ONLY(major, ...) is for a call that the other
 * major version lacks or declares otherwise. ANYTIME(type, ...) starts no device and leaves the
 * last error alone. A call's form for per-thread default streams shares its row. */

/* clang-format off */

/* What nvcc's generated code calls. Its headers crt/host_runtime.h and crt/device_functions.h
 * declare these only for itself. A kernel's handle is its function on the host. */
#ifndef EMU_ONLY_DOCUMENTED
ANYTIME(void *, __cudaRegisterFatBinary, (const emu_wrapper *wrapper), emu_register_binary(wrapper))
ANYTIME(int, __cudaRegisterFatBinaryEnd, (void *binary), OK)
ANYTIME(int, __cudaUnregisterFatBinary, (void *binary), OK)
ANYTIME(int, __cudaRegisterFunction, (void *binary, void *host, void *same, const char *name),
        emu_register(binary, host, name, NULL))
ANYTIME(int, __cudaRegisterVar, (void *binary, void *host, void *same, const char *name),
        emu_register(binary, host, name, NULL))
ANYTIME(int, __cudaRegisterManagedVar, (void *binary, void **pointer, void *same, const char *name),
        emu_register(binary, pointer, name, pointer))
ANYTIME(int, __cudaRegisterHostVar, (void *binary), OK)
ANYTIME(int, __cudaInitModule, (void *binary),
        THEN(emu_prepare_runtime(), emu_load_binary(binary)) == OK)
ANYTIME(int, __cudaGetKernel, (const void **kernel, const void *host), ANSWER(kernel, host))
ANYTIME(int, __cudaPushCallConfiguration,
        (emu_dim grid, emu_dim block, size_t shared_bytes, gm_cu_stream stream),
        emu_push_shape(grid, block, shared_bytes, stream))
ANYTIME(int, __cudaPopCallConfiguration,
        (emu_dim *grid, emu_dim *block, size_t *shared_bytes, gm_cu_stream *stream),
        emu_pop_shape(grid, block, shared_bytes, stream))
CALL(__cudaLaunchKernel,
     (void *host, emu_dim grid, emu_dim block, void **arguments, size_t shared, gm_cu_stream stream),
     emu_launch(KERNEL(host, grid, block, SHARED(shared), arguments, NULL), false, stream))
#endif

/* Errors and versions */
ANYTIME(int, cudaGetLastError, (void), emu_last_error(true))
ANYTIME(int, cudaPeekAtLastError, (void), emu_last_error(false))
ANYTIME(const char *, cudaGetErrorName, (int code), emu_explain_runtime_error(code, false))
ANYTIME(const char *, cudaGetErrorString, (int code), emu_explain_runtime_error(code, true))
ANYTIME(int, cudaDriverGetVersion, (int *version), SIM(cuDriverGetVersion)(version))
ANYTIME(int, cudaRuntimeGetVersion, (int *version), ANSWER(version, 1000 * emu_runtime_version()))
CALL(cudaGetDriverEntryPointByVersion,
     (const char *name, void **function, unsigned version, unsigned long long flags, int *status),
     emu_find_call(name, function, (int)version, flags, status ? status : &(int){0}))
CALL(cudaGetDriverEntryPoint,
     (const char *name, void **function, unsigned long long flags, int *status),
     emu_find_call(name, function, 1000 * emu_runtime_version(), flags, status ? status : &(int){0}))
CALL(cudaProfilerStart, (void), OK)
CALL(cudaProfilerStop, (void), OK)

/* Devices */
CALL(cudaGetDeviceCount, (int *count), ANSWER(count, emu_device_count()))
CALL(cudaGetDevice, (int *device), ANSWER(device, emu_current_device()))
CALL(cudaSetDevice, (int device), emu_use_device(device))
CALL(cudaInitDevice, (int device, unsigned device_flags, unsigned flags), emu_check_device(device))
CALL(cudaChooseDevice, (int *device, const void *properties), ANSWER(device, 0))
CALL(cudaGetDeviceFlags, (unsigned *flags), emu_get_state(emu_current_device(), flags, NULL))
CALL(cudaSetDeviceFlags, (unsigned flags), emu_set_flags(emu_current_device(), flags))
CALL(cudaGetDeviceProperties, (void *properties, int device), emu_get_properties(properties, device))
ONLY(12, cudaGetDeviceProperties_v2, (void *properties, int device),
     emu_get_properties(properties, device))
CALL(cudaDeviceGetAttribute, (int *value, int attribute, int device),
     THEN(emu_check_device(device), SIM(cuDeviceGetAttribute)(value, attribute, device)))
CALL(cudaDeviceGetPCIBusId, (char *text, int size, int device), emu_get_bus_id(text, size, device))
CALL(cudaDeviceGetByPCIBusId, (int *device, const char *text), emu_find_by_bus_id(device, text))
CALL(cudaDeviceSynchronize, (void), emu_synchronize(NULL))
ONLY(12, cudaThreadSynchronize, (void), emu_synchronize(NULL))
CALL(cudaDeviceReset, (void), emu_reset(emu_current_device()))
ONLY(12, cudaThreadExit, (void), emu_reset(emu_current_device()))
CALL(cudaDeviceGetLimit, (size_t *value, int limit), emu_get_limit(value, limit))
CALL(cudaDeviceSetLimit, (int limit, size_t value), emu_set_limit(limit, value))
CALL(cudaDeviceGetCacheConfig, (int *config), ANSWER(config, 0))
CALL(cudaDeviceSetCacheConfig, (int config), OK)
CALL(cudaDeviceSetSharedMemConfig, (int config), OK)
CALL(cudaCtxResetPersistingL2Cache, (void), OK)
CALL(cudaDeviceGetStreamPriorityRange, (int *least, int *greatest),
     emu_get_priorities(least, greatest))
CALL(cudaDeviceCanAccessPeer, (int *answer, int device, int peer),
     emu_can_reach(answer, device, peer))
CALL(cudaDeviceGetP2PAttribute, (int *value, int attribute, int device, int peer),
     emu_get_link(value, attribute, device, peer))
CALL(cudaDeviceEnablePeerAccess, (int peer, unsigned flags), SIM(reach_peer)(peer, true))
CALL(cudaDeviceDisablePeerAccess, (int peer), SIM(reach_peer)(peer, false))

/* Memory */
CALL(cudaMemGetInfo, (size_t *free_bytes, size_t *total), SIM(cuMemGetInfo)(free_bytes, total))
CALL(cudaMalloc, (void **ptr, size_t bytes), emu_allocate(ptr, bytes, EMU_DEVICE, 0))
CALL(cudaMallocPitch, (void **ptr, size_t *pitch, size_t width, size_t height),
     emu_allocate_rows(ptr, pitch, width, height))
CALL(cudaMalloc3D, (emu_pitched *box, emu_extent extent), emu_allocate_box(box, extent))
CALL(cudaMallocManaged, (void **ptr, size_t bytes, unsigned flags),
     emu_allocate(ptr, bytes, EMU_MANAGED, flags))
CALL(cudaMallocHost, (void **host, size_t bytes), emu_allocate(host, bytes, EMU_PINNED, 0))
CALL(cudaHostAlloc, (void **host, size_t bytes, unsigned flags),
     emu_allocate(host, bytes, EMU_PINNED, flags))
CALL(cudaFree, (void *ptr), emu_free(AT(ptr), EMU_DEVICE))
CALL(cudaFreeHost, (void *host), emu_free(AT(host), EMU_PINNED))
CALL(cudaHostRegister, (void *host, size_t bytes, unsigned flags),
     emu_register_host(host, bytes, flags))
CALL(cudaHostUnregister, (void *host), emu_end_free(AT(host), SIM(cuMemHostUnregister)(host)))
CALL(cudaHostGetDevicePointer, (void **ptr, void *host, unsigned flags),
     emu_get_device_pointer(ptr, host))
CALL(cudaHostGetFlags, (unsigned *flags, void *host), emu_get_host_flags(flags, host))
CALL(cudaPointerGetAttributes, (emu_pointer_attributes *attributes, const void *ptr),
     emu_describe_pointer(attributes, ptr))
CALL(cudaGetSymbolAddress, (gm_cu_ptr *ptr, const void *symbol),
     emu_resolve_symbol(ptr, NULL, symbol))
CALL(cudaGetSymbolSize, (size_t *bytes, const void *symbol), emu_resolve_symbol(NULL, bytes, symbol))
ONLY(12, cudaMemAdvise, (const void *ptr, size_t bytes, int advice, int device),
     emu_check_managed(AT(ptr), bytes, NULL))
ONLY(12, cudaMemAdvise_v2, (const void *ptr, size_t bytes, int advice, gm_cu_location location),
     emu_check_managed(AT(ptr), bytes, NULL))
ONLY(13, cudaMemAdvise, (const void *ptr, size_t bytes, int advice, gm_cu_location location),
     emu_check_managed(AT(ptr), bytes, NULL))
ONLY(12, cudaMemPrefetchAsync, (const void *ptr, size_t bytes, int device, gm_cu_stream stream),
     emu_prefetch(AT(ptr), bytes, (gm_cu_location){GM_CU_MEM_LOCATION_TYPE_DEVICE, device}, stream))
ONLY(12, cudaMemPrefetchAsync_v2,
     (const void *ptr, size_t bytes, gm_cu_location location, unsigned flags, gm_cu_stream stream),
     emu_prefetch(AT(ptr), bytes, location, stream))
ONLY(13, cudaMemPrefetchAsync,
     (const void *ptr, size_t bytes, gm_cu_location location, unsigned flags, gm_cu_stream stream),
     emu_prefetch(AT(ptr), bytes, location, stream))
CALL(cudaStreamAttachMemAsync, (gm_cu_stream stream, void *ptr, size_t bytes, unsigned flags),
     emu_check_managed(AT(ptr), bytes, stream))

/* Stream-ordered memory */
CALL(cudaMallocAsync, (void **ptr, size_t bytes, gm_cu_stream stream),
     emu_allocate_on(ptr, bytes, NULL, stream))
CALL(cudaMallocFromPoolAsync, (void **ptr, size_t bytes, gm_cu_pool pool, gm_cu_stream stream),
     emu_allocate_on(ptr, bytes, pool, stream))
CALL(cudaFreeAsync, (void *ptr, gm_cu_stream stream), emu_free_on(AT(ptr), stream))
CALL(cudaDeviceGetDefaultMemPool, (gm_cu_pool *pool, int device), emu_get_pool(pool, device, true))
CALL(cudaDeviceGetMemPool, (gm_cu_pool *pool, int device), emu_get_pool(pool, device, false))
CALL(cudaDeviceSetMemPool, (int device, gm_cu_pool pool), emu_set_pool(device, pool))
CALL(cudaMemPoolCreate, (gm_cu_pool *pool, const gm_cu_pool_properties *properties),
     SIM(cuMemPoolCreate)(pool, properties))
CALL(cudaMemPoolDestroy, (gm_cu_pool pool), emu_destroy_pool(pool))
CALL(cudaMemPoolTrimTo, (gm_cu_pool pool, size_t keep), SIM(cuMemPoolTrimTo)(pool, keep))
CALL(cudaMemPoolGetAttribute, (gm_cu_pool pool, int attribute, void *value),
     SIM(cuMemPoolGetAttribute)(pool, attribute, value))
CALL(cudaMemPoolSetAttribute, (gm_cu_pool pool, int attribute, void *value),
     SIM(cuMemPoolSetAttribute)(pool, attribute, value))
CALL(cudaMemPoolSetAccess, (gm_cu_pool pool, const gm_cu_access *access, size_t count),
     SIM(cuMemPoolSetAccess)(pool, access, count))
CALL(cudaMemPoolGetAccess, (int *flags, gm_cu_pool pool, gm_cu_location *location),
     SIM(cuMemPoolGetAccess)(flags, pool, location))

/* Copies and fills. Each has a synchronous form, and one that takes a stream last. */
#define SPREAD(...) __VA_ARGS__
#define BOTH(name, parameters, ...) \
    CALL(name, parameters, emu_issue_now(__VA_ARGS__)) \
    CALL(name##Async, (SPREAD parameters, gm_cu_stream stream), emu_issue(__VA_ARGS__, stream))
BOTH(cudaMemcpy, (void *to, const void *from, size_t bytes, int direction),
     emu_copy(AT(to), AT(from), bytes, direction))
BOTH(cudaMemcpyPeer, (void *to, int target, const void *from, int source, size_t bytes),
     emu_copy_peer(AT(to), target, AT(from), source, bytes))
BOTH(cudaMemcpy2D,
     (void *to, size_t to_pitch, const void *from, size_t from_pitch, size_t width, size_t height,
      int direction),
     emu_copy_rows(AT(to), to_pitch, AT(from), from_pitch, width, height, direction))
BOTH(cudaMemcpy3D, (const emu_copy_3d *copy), emu_copy_box(copy))
BOTH(cudaMemcpyToSymbol,
     (const void *symbol, const void *from, size_t bytes, size_t offset, int direction),
     emu_copy_symbol(symbol, offset, from, bytes, direction, true))
BOTH(cudaMemcpyFromSymbol, (void *to, const void *symbol, size_t bytes, size_t offset, int direction),
     emu_copy_symbol(symbol, offset, to, bytes, direction, false))
BOTH(cudaMemset, (void *ptr, int value, size_t bytes), emu_fill(AT(ptr), (unsigned)value, 1, bytes))
BOTH(cudaMemset2D, (void *ptr, size_t pitch, int value, size_t width, size_t height),
     emu_fill_rows(&(emu_fill_node){AT(ptr), pitch, (unsigned)value, 1, width, height}))
BOTH(cudaMemset3D, (emu_pitched box, int value, emu_extent extent), emu_fill_box(box, value, extent))
#undef BOTH

/* Streams and events */
CALL(cudaStreamCreate, (gm_cu_stream *stream), emu_create_stream(stream, 0, 0))
CALL(cudaStreamCreateWithFlags, (gm_cu_stream *stream, unsigned flags),
     emu_create_stream(stream, flags, 0))
CALL(cudaStreamCreateWithPriority, (gm_cu_stream *stream, unsigned flags, int priority),
     emu_create_stream(stream, flags, priority))
CALL(cudaStreamDestroy, (gm_cu_stream stream), SIM(cuStreamDestroy)(stream))
CALL(cudaStreamSynchronize, (gm_cu_stream stream),
     THEN(emu_check_uncaptured(stream), SIM(cuStreamSynchronize)(stream)))
CALL(cudaStreamQuery, (gm_cu_stream stream),
     THEN(emu_check_uncaptured(stream), SIM(cuStreamQuery)(stream)))
CALL(cudaStreamGetFlags, (gm_cu_stream stream, unsigned *flags),
     emu_describe_stream(stream, flags, NULL, NULL))
ONLY(13, cudaStreamGetDevice, (gm_cu_stream stream, int *device),
     emu_describe_stream(stream, NULL, device, NULL))
CALL(cudaStreamGetId, (gm_cu_stream stream, unsigned long long *id), SIM(cuStreamGetId)(stream, id))
CALL(cudaStreamGetPriority, (gm_cu_stream stream, int *priority),
     SIM(cuStreamGetPriority)(stream, priority))
CALL(cudaStreamSetAttribute, (gm_cu_stream stream, int attribute, const void *value), OK)
CALL(cudaStreamWaitEvent, (gm_cu_stream stream, gm_cu_event event, unsigned flags),
     flags > GM_CU_EVENT_WAIT_EXTERNAL ? GM_CU_INVALID_VALUE : emu_wait(stream, event, flags))
CALL(cudaStreamAddCallback,
     (gm_cu_stream stream, emu_stream_callback callback, void *data, unsigned flags),
     emu_add_callback(stream, callback, data))
CALL(cudaLaunchHostFunc, (gm_cu_stream stream, gm_cu_host_function function, void *data),
     emu_issue(emu_host_call(&(emu_host_node){function, data}), stream))
CALL(cudaEventCreate, (gm_cu_event *event), SIM(cuEventCreate)(event, 0))
CALL(cudaEventCreateWithFlags, (gm_cu_event *event, unsigned flags), SIM(cuEventCreate)(event, flags))
CALL(cudaEventDestroy, (gm_cu_event event), SIM(cuEventDestroy)(event))
CALL(cudaEventRecord, (gm_cu_event event, gm_cu_stream stream), emu_record(event, stream, false))
CALL(cudaEventRecordWithFlags, (gm_cu_event event, gm_cu_stream stream, unsigned flags),
     emu_record(event, stream, flags))
CALL(cudaEventQuery, (gm_cu_event event), THEN(emu_check_event(event), SIM(cuEventQuery)(event)))
CALL(cudaEventSynchronize, (gm_cu_event event),
     THEN(emu_check_event(event), SIM(cuEventSynchronize)(event)))
CALL(cudaEventElapsedTime, (float *milliseconds, gm_cu_event start, gm_cu_event end),
     SIM(cuEventElapsedTime)(milliseconds, start, end))

/* Kernels */
CALL(cudaLaunchKernel,
     (const void *host, emu_dim grid, emu_dim block, void **arguments, size_t shared,
      gm_cu_stream stream),
     emu_launch(KERNEL(host, grid, block, SHARED(shared), arguments, NULL), false, stream))
CALL(cudaLaunchCooperativeKernel,
     (const void *host, emu_dim grid, emu_dim block, void **arguments, size_t shared,
      gm_cu_stream stream),
     emu_launch(KERNEL(host, grid, block, SHARED(shared), arguments, NULL), true, stream))
CALL(cudaLaunchKernelExC, (const emu_launch_config *config, const void *host, void **arguments),
     emu_launch_configured(config, host, arguments, NULL))
CALL(cudaGetKernel, (const void **kernel, const void *host), ANSWER(kernel, host))
CALL(cudaGetFuncBySymbol, (gm_cu_function *function, const void *host),
     emu_resolve_function(function, host))
CALL(cudaFuncGetAttributes, (emu_function_attributes *attributes, const void *host),
     emu_get_function_attributes(attributes, host))
CALL(cudaFuncSetAttribute, (const void *host, int attribute, int value),
     emu_set_function_attribute(host, attribute, value))
CALL(cudaFuncSetCacheConfig, (const void *host, int config), OK)
CALL(cudaFuncSetSharedMemConfig, (const void *host, int config), OK)
CALL(cudaFuncGetName, (const char **name, const void *host), emu_get_function_name(name, host))
CALL(cudaOccupancyMaxActiveBlocksPerMultiprocessor,
     (int *blocks, const void *host, int threads, size_t shared_bytes),
     emu_count_residents(blocks, host, threads, shared_bytes))
CALL(cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags,
     (int *blocks, const void *host, int threads, size_t shared_bytes, unsigned flags),
     emu_count_residents(blocks, host, threads, shared_bytes))

/* Capture */
CALL(cudaStreamBeginCapture, (gm_cu_stream stream, int mode), emu_begin_capture(stream, mode))
CALL(cudaStreamEndCapture, (gm_cu_stream stream, emu_graph **graph), emu_end_capture(stream, graph))
CALL(cudaStreamIsCapturing, (gm_cu_stream stream, int *status),
     emu_describe_capture(stream, status, NULL, NULL, NULL, NULL))
ONLY(12, cudaStreamGetCaptureInfo_v2,
     (gm_cu_stream stream, int *status, unsigned long long *id, emu_graph **graph,
      emu_node *const **last, size_t *count),
     emu_describe_capture(stream, status, id, graph, last, count))
ONLY(13, cudaStreamGetCaptureInfo,
     (gm_cu_stream stream, int *status, unsigned long long *id, emu_graph **graph,
      emu_node *const **last, const void **edges, size_t *count),
     edges ? emu_unsupported("the data of edges")
           : emu_describe_capture(stream, status, id, graph, last, count))
CALL(cudaThreadExchangeStreamCaptureMode, (int *mode), emu_exchange_capture_mode(mode))

/* Graphs. A kind of node has a call to add one, to change it, and to change its instance. */
#define NODE emu_node **node, emu_graph *graph, emu_node *const *before, size_t count
#define NODES(add, change, change_instance, parameters, ...) \
    CALL(add, (NODE, SPREAD parameters), emu_add_node(node, graph, before, count, __VA_ARGS__)) \
    CALL(change, (emu_node *node, SPREAD parameters), emu_change_node(NULL, node, __VA_ARGS__)) \
    CALL(change_instance, (emu_graph *clone, emu_node *node, SPREAD parameters), \
         emu_change_node(clone, node, __VA_ARGS__))
NODES(cudaGraphAddKernelNode, cudaGraphKernelNodeSetParams, cudaGraphExecKernelNodeSetParams,
      (const emu_kernel_node *kernel), emu_kernel(kernel, false))
NODES(cudaGraphAddMemcpyNode, cudaGraphMemcpyNodeSetParams, cudaGraphExecMemcpyNodeSetParams,
      (const emu_copy_3d *copy), emu_copy_box(copy))
NODES(cudaGraphAddMemcpyNode1D, cudaGraphMemcpyNodeSetParams1D, cudaGraphExecMemcpyNodeSetParams1D,
      (void *to, const void *from, size_t bytes, int direction),
      emu_copy(AT(to), AT(from), bytes, direction))
NODES(cudaGraphAddMemcpyNodeToSymbol, cudaGraphMemcpyNodeSetParamsToSymbol,
      cudaGraphExecMemcpyNodeSetParamsToSymbol,
      (const void *symbol, const void *from, size_t bytes, size_t offset, int direction),
      emu_copy_symbol(symbol, offset, from, bytes, direction, true))
NODES(cudaGraphAddMemcpyNodeFromSymbol, cudaGraphMemcpyNodeSetParamsFromSymbol,
      cudaGraphExecMemcpyNodeSetParamsFromSymbol,
      (void *to, const void *symbol, size_t bytes, size_t offset, int direction),
      emu_copy_symbol(symbol, offset, to, bytes, direction, false))
NODES(cudaGraphAddMemsetNode, cudaGraphMemsetNodeSetParams, cudaGraphExecMemsetNodeSetParams,
      (const emu_fill_node *fill), emu_fill_rows(fill))
NODES(cudaGraphAddHostNode, cudaGraphHostNodeSetParams, cudaGraphExecHostNodeSetParams,
      (const emu_host_node *host), emu_host_call(host))
NODES(cudaGraphAddEventRecordNode, cudaGraphEventRecordNodeSetEvent,
      cudaGraphExecEventRecordNodeSetEvent, (gm_cu_event event),
      emu_event_step(EMU_RECORD_NODE, event))
NODES(cudaGraphAddEventWaitNode, cudaGraphEventWaitNodeSetEvent, cudaGraphExecEventWaitNodeSetEvent,
      (gm_cu_event event), emu_event_step(EMU_WAIT_NODE, event))
CALL(cudaGraphAddChildGraphNode, (NODE, emu_graph *child),
     emu_add_node(node, graph, before, count, emu_child(child)))
CALL(cudaGraphAddEmptyNode, (NODE),
     emu_add_node(node, graph, before, count, emu_event_step(EMU_EMPTY_NODE, NULL)))
#undef NODES
#undef NODE
ONLY(12, cudaGraphAddDependencies,
     (emu_graph *graph, emu_node *const *from, emu_node *const *to, size_t count),
     emu_add_edges(graph, from, to, count))
ONLY(13, cudaGraphAddDependencies,
     (emu_graph *graph, emu_node *const *from, emu_node *const *to, const void *edges, size_t count),
     emu_add_edges(graph, from, to, count))
CALL(cudaGraphCreate, (emu_graph **graph, unsigned flags), emu_create_graph(graph))
CALL(cudaGraphClone, (emu_graph **clone, emu_graph *graph), emu_clone_graph(clone, graph))
CALL(cudaGraphDestroy, (emu_graph *graph), emu_destroy_graph(graph))
CALL(cudaGraphGetNodes, (emu_graph *graph, emu_node **nodes, size_t *count),
     emu_list_nodes(graph, nodes, count, false))
CALL(cudaGraphGetRootNodes, (emu_graph *graph, emu_node **nodes, size_t *count),
     emu_list_nodes(graph, nodes, count, true))
CALL(cudaGraphNodeGetType, (emu_node *node, int *kind), emu_get_node_kind(node, kind))
CALL(cudaGraphNodeFindInClone, (emu_node **found, emu_node *original, emu_graph *clone),
     emu_find_in_clone(found, original, clone))
CALL(cudaGraphInstantiate, (emu_graph **clone, emu_graph *graph, unsigned long long flags),
     emu_instantiate(clone, graph, flags))
CALL(cudaGraphInstantiateWithFlags, (emu_graph **clone, emu_graph *graph, unsigned long long flags),
     emu_instantiate(clone, graph, flags))
CALL(cudaGraphUpload, (emu_graph *clone, gm_cu_stream stream), emu_check_graph(clone))
CALL(cudaGraphLaunch, (emu_graph *clone, gm_cu_stream stream), emu_launch_graph(clone, stream))
CALL(cudaGraphExecUpdate, (emu_graph *clone, emu_graph *graph, emu_update_result *outcome),
     emu_update_graph(clone, graph, outcome))
CALL(cudaGraphExecDestroy, (emu_graph *clone), emu_destroy_graph(clone))
CALL(cudaDeviceGraphMemTrim, (int device), emu_check_device(device))

/* clang-format on */
