// Holds the stand-ins' rows and types to a toolkit's headers, when it is compiled. When it is run,
// it checks that no supported call of the driver has a newer form that the stand-in lacks.
#include <cstddef>
#include <cstdio>
#include <fstream>
#include <map>
#include <regex>
#include <set>
#include <type_traits>

#include "driver/calls.h"
#include "emulate/error_names.h"
#include "emulate/properties.h"
#include "emulate/types.h"
#include "sim/attributes.h"

struct Form {
    const char *name;
    int version;
};

static const Form forms[] = {
#define PLAIN(name, symbol, version, ...) {#name, version},
#define CALL(name, suffix, version, ...) {#name, version},
#define ANYTIME CALL
    GM_DRIVER_CALLS(PLAIN)
#include "emulate/driver_calls.h"
#undef CALL
#undef ANYTIME
};

// This leaves the driver's names alone, and declares their old forms too.
#define __CUDA_API_VERSION_INTERNAL
#include <cuda.h>
#include <cudaProfilerTypedefs.h>
#include <cudaTypedefs.h>
#include <cuda_profiler_api.h>
#include <cuda_runtime_api.h>

#define SAME(...) static_assert(__VA_ARGS__, #__VA_ARGS__);

// The size of what a pointer points at; 0 if that is void, a function or an incomplete type.
template <class T, class = void> constexpr size_t pointee = 0;
template <class T>
constexpr size_t pointee<T *, std::enable_if_t<std::is_object_v<T> && (sizeof(T) > 0)>> = sizeof(T);

// Ours may leave out the reserved fields at the end of a struct.
template <class A, class B>
constexpr bool alike = sizeof(A) == sizeof(B) && std::is_class_v<A> == std::is_class_v<B> &&
                       (pointee<A> == 0 || pointee<B> == 0 || pointee<A> == pointee<B> ||
                        (pointee<A> > 16 && pointee<A> < pointee<B>));

template <class A, class B> constexpr bool same_call = false;
template <class R, class... A, class S, class... B>
constexpr bool same_call<R (*)(A...), S (*)(B...)> = [] {
    if constexpr (sizeof...(A) == sizeof...(B)) {
        return alike<R, S> && (alike<A, B> && ...);
    }
    return false;
}();

#if CUDA_VERSION >= 13000
#define CALL(name, suffix, version, parameters, ...)                                               \
    SAME(same_call<int(*) parameters, PFN_##name##_v##version>)
#define ANYTIME CALL
#include "emulate/driver_calls.h"
#undef CALL
#undef ANYTIME

#define ATTRIBUTE(name, number, value) SAME(CU_DEVICE_ATTRIBUTE_##name == number)
GM_SIM_ATTRIBUTES(ATTRIBUTE)
#define CONSTANT(ours, value, theirs) SAME(int(theirs) == value)
EMU_CONSTANTS(CONSTANT)
#endif

#define EMU_ONLY_DOCUMENTED
#define CALL(name, parameters, ...) SAME(same_call<int(*) parameters, decltype(&name)>)
#define ANYTIME(type, name, parameters, ...) SAME(same_call<type(*) parameters, decltype(&name)>)
#define ONLY(major, ...) ONLY_##major(__VA_ARGS__)
#define FIELD(ours, field, theirs, their_field)                                                    \
    SAME(offsetof(ours, field) == offsetof(theirs, their_field))
#if CUDA_VERSION >= 13000
#define ONLY_12(...)
#define ONLY_13 CALL
#define PROPERTY(field, attribute, in_12, in_13) SAME(offsetof(cudaDeviceProp, field) == in_13)
EMU_PROPERTIES_OF_13(PROPERTY)
SAME(sizeof(cudaDeviceProp) == EMU_PROPERTIES_BYTES_IN_13)
#else
#define ONLY_12 CALL
#define ONLY_13(...)
#define PROPERTY(field, attribute, in_12, in_13) SAME(offsetof(cudaDeviceProp, field) == in_12)
EMU_PROPERTIES_OF_12(PROPERTY)
SAME(sizeof(cudaDeviceProp) == EMU_PROPERTIES_BYTES_IN_12)
#endif
#include "emulate/runtime_calls.h"

EMU_PROPERTIES(PROPERTY)
SAME(offsetof(cudaDeviceProp, uuid) == EMU_NAME_BYTES)
SAME(offsetof(cudaDeviceProp, totalGlobalMem) == EMU_TOTAL_MEMORY_OFFSET)

#define ERROR(name, code, words) SAME(cudaError##name == code)
EMU_RUNTIME_ERRORS(ERROR)

FIELD(emu_pitched, height, cudaPitchedPtr, ysize)
FIELD(emu_copy_3d, from.at, cudaMemcpy3DParms, srcPos)
FIELD(emu_copy_3d, to.memory, cudaMemcpy3DParms, dstPtr)
FIELD(emu_copy_3d, direction, cudaMemcpy3DParms, kind)
FIELD(gm_cu_peer_copy_3d, to.pitch, CUDA_MEMCPY3D, dstPitch)
FIELD(gm_cu_peer_copy_3d, depth, CUDA_MEMCPY3D, Depth)
FIELD(emu_fill_node, element_bytes, cudaMemsetParams, elementSize)
FIELD(emu_fill_node, height, CUDA_MEMSET_NODE_PARAMS, height)
FIELD(emu_kernel_node, arguments, cudaKernelNodeParams, kernelParams)
FIELD(emu_kernel_node, extra, CUDA_KERNEL_NODE_PARAMS, extra)
FIELD(emu_launch_attribute, value, cudaLaunchAttribute, val)
SAME(sizeof(emu_launch_attribute) == sizeof(cudaLaunchAttribute))
FIELD(emu_launch_config, shared_bytes, cudaLaunchConfig_t, dynamicSmemBytes)
FIELD(emu_launch_config, attribute_count, cudaLaunchConfig_t, numAttrs)
FIELD(emu_launch_config, attribute_count, CUlaunchConfig, numAttrs)
FIELD(emu_function_attributes, others[5], cudaFuncAttributes, preferredShmemCarveout)
FIELD(emu_function_attributes, clusters[5], cudaFuncAttributes, nonPortableClusterSizeAllowed)
FIELD(emu_pointer_attributes, on_host, cudaPointerAttributes, hostPointer)
FIELD(gm_cu_pool_properties, most_bytes, cudaMemPoolProps, maxSize)

// It is given cudaTypedefs.h, which names each form PFN_NAME_vVERSION.
int main(int, char **words) {
    std::map<std::string, std::set<int>> ours;
    for (const Form &form : forms) {
        ours[form.name].insert(form.version);
    }
    std::ifstream header(words[1]);
    std::regex pattern("\\*PFN_(\\w+)_v(\\d+)\\)");
    int seen = 0, wrong = 0;
    for (std::string line; std::getline(header, line);) {
        std::smatch found;
        if (std::regex_search(line, found, pattern) && ours.count(found[1])) {
            const std::set<int> &versions = ours[found[1]];
            int version = std::stoi(found[2]);
            seen++;
            if (version > *versions.begin() && version <= 13000 && !versions.count(version)) {
                wrong += std::printf("%s lacks the form of %d\n", found[1].str().c_str(), version);
            }
        }
    }
    return wrong > 0 || seen == 0;
}
