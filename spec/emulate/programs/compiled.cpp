// Asks NVRTC for machine code, and loads that.
#include <cuda.h>
#include <nvrtc.h>
#include <vector>

int main() {
    nvrtcProgram program;
    const char *options[] = {"-arch=sm_90"};
    size_t bytes = 0;
    nvrtcCreateProgram(&program, "extern \"C\" __global__ void greet() { printf(\"hello\\n\"); }",
                       "greet.cu", 0, nullptr, nullptr);
    nvrtcCompileProgram(program, 1, options);
    nvrtcGetCUBINSize(program, &bytes);
    std::vector<char> code(bytes);
    nvrtcGetCUBIN(program, code.data());
    CUcontext context;
    CUmodule module;
    CUfunction kernel;
    return cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) || cuCtxSetCurrent(context) ||
           cuModuleLoadData(&module, code.data()) ||
           cuModuleGetFunction(&kernel, module, "greet") ||
           cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, nullptr);
}
