/* The runtime's errors that can come from here: X(name, code, words), for its cudaErrorNAME. */
#pragma once

#define EMU_RUNTIME_ERRORS(X)                                                                      \
    X(InvalidValue, 1, "invalid argument")                                                         \
    X(MemoryAllocation, 2, "out of memory")                                                        \
    X(InitializationError, 3, "initialization error")                                              \
    X(InvalidConfiguration, 9, "invalid configuration argument")                                   \
    X(InvalidSymbol, 13, "invalid device symbol")                                                  \
    X(InvalidMemcpyDirection, 21, "invalid direction of a copy")                                   \
    X(MissingConfiguration, 52, "a kernel was called without a configuration")                     \
    X(InvalidDeviceFunction, 98, "invalid device function")                                        \
    X(NoDevice, 100, "no device")                                                                  \
    X(InvalidDevice, 101, "invalid device ordinal")                                                \
    X(InvalidKernelImage, 200, "invalid kernel image")                                             \
    X(DeviceUninitialized, 201, "invalid context")                                                 \
    X(NoKernelImageForDevice, 209, "no kernel image for this device")                              \
    X(ECCUncorrectable, 214, "uncorrectable ECC error")                                            \
    X(UnsupportedLimit, 215, "unsupported limit")                                                  \
    X(InvalidPtx, 218, "the PTX cannot be loaded")                                                 \
    X(UnsupportedPtxVersion, 222, "the PTX is of too new a version")                               \
    X(OperatingSystem, 304, "a system call failed")                                                \
    X(InvalidResourceHandle, 400, "invalid resource handle")                                       \
    X(IllegalState, 401, "not allowed in this state")                                              \
    X(SymbolNotFound, 500, "symbol not found")                                                     \
    X(NotReady, 600, "device not ready")                                                           \
    X(IllegalAddress, 700, "illegal memory access")                                                \
    X(LaunchOutOfResources, 701, "the launch needs too many resources")                            \
    X(LaunchTimeout, 702, "the launch timed out")                                                  \
    X(PeerAccessAlreadyEnabled, 704, "peer access is already enabled")                             \
    X(PeerAccessNotEnabled, 705, "peer access is not enabled")                                     \
    X(ContextIsDestroyed, 709, "the context is destroyed")                                         \
    X(Assert, 710, "device-side assert triggered")                                                 \
    X(HostMemoryAlreadyRegistered, 712, "that memory is already registered")                       \
    X(HostMemoryNotRegistered, 713, "that memory is not registered")                               \
    X(HardwareStackError, 714, "stack overflow in a kernel")                                       \
    X(IllegalInstruction, 715, "illegal instruction")                                              \
    X(MisalignedAddress, 716, "misaligned address")                                                \
    X(InvalidAddressSpace, 717, "invalid address space")                                           \
    X(InvalidPc, 718, "invalid program counter")                                                   \
    X(LaunchFailure, 719, "unspecified launch failure")                                            \
    X(CooperativeLaunchTooLarge, 720, "too many blocks for a cooperative launch")                  \
    X(NotPermitted, 800, "operation not permitted")                                                \
    X(NotSupported, 801, "operation not supported")                                                \
    X(StreamCaptureUnsupported, 900, "not permitted during a capture")                             \
    X(StreamCaptureInvalidated, 901, "an earlier error spoiled the capture")                       \
    X(StreamCaptureMerge, 902, "that would join two captures")                                     \
    X(StreamCaptureUnmatched, 903, "the capture did not begin on this stream")                     \
    X(StreamCaptureUnjoined, 904, "a stream has not rejoined the capture")                         \
    X(StreamCaptureIsolation, 905, "a capture cannot wait for work outside it")                    \
    X(StreamCaptureImplicit, 906, "the default stream would wait for a capture")                   \
    X(CapturedEvent, 907, "the event was recorded in a capture")                                   \
    X(GraphExecUpdateFailure, 910, "the graph cannot be updated in that way")                      \
    X(Unknown, 999, "unknown error")
