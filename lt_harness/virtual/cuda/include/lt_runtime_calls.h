// How a call of CUDA's runtime reaches the method of that name in runtime.py, and the errors that it gives.
#pragma once
#pragma clang system_header

#include <lt_error_names.h>

#pragma GCC visibility push(default)
extern "C" {
long lt_call_python(const char* name, const unsigned long* words, int count);
void lt_note_error(int error);
int lt_last_error();
}
#pragma GCC visibility pop

namespace lt {

template <class... Argument> long ask(const char* name, Argument... arguments) {
  const unsigned long words[] = {(unsigned long)arguments..., 0};
  return lt_call_python(name, words, sizeof...(arguments));
}
inline cudaError_t noted(long error) {
  if (error) lt_note_error(error);
  return cudaError_t(error);
}
template <class... Argument> cudaError_t call(const char* name, Argument... arguments) {
  return noted(ask(name, arguments...));
}
template <class T, class Value> cudaError_t give(T* result, Value value) {
  if (result) *result = value;
  return cudaSuccess;
}
template <class Handle> Handle new_handle() { return Handle(ask("new_handle")); }

}  // namespace lt

#define LT_LIST(...) __VA_ARGS__
#define LT_NOTHING_TO_DO(name, ...) inline cudaError_t name(__VA_ARGS__) { return cudaSuccess; }
#define LT_ERROR_NAME(name) if (error == name) return #name;

inline const char* cudaGetErrorName(cudaError_t error) {
  LT_RUNTIME_ERRORS(LT_ERROR_NAME)
  return "unrecognized error code";
}
inline const char* cudaGetErrorString(cudaError_t error) {
  switch (error) {
    case cudaSuccess: return "no error";
    case cudaErrorInvalidValue: return "invalid argument";
    case cudaErrorMemoryAllocation: return "out of memory";
    case cudaErrorCudartUnloading: return "driver shutting down";
    case cudaErrorInvalidConfiguration: return "invalid configuration argument";
    case cudaErrorInvalidPitchValue: return "invalid pitch argument";
    case cudaErrorInvalidSymbol: return "invalid device symbol";
    case cudaErrorInvalidDeviceFunction: return "invalid device function";
    case cudaErrorInvalidDevice: return "invalid device ordinal";
    case cudaErrorLaunchOutOfResources: return "too many resources requested for launch";
    case cudaErrorCooperativeLaunchTooLarge: return "too many blocks in cooperative launch";
    case cudaErrorNotSupported: return "operation not supported";
    case cudaErrorUnknown: return "unknown error";
    default: return cudaGetErrorName(error);
  }
}
inline cudaError_t cudaPeekAtLastError() { return cudaError_t(lt_last_error()); }
inline cudaError_t cudaGetLastError() {
  const cudaError_t error = cudaPeekAtLastError();
  lt_note_error(cudaSuccess);
  return error;
}
