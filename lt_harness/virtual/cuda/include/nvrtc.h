// NVRTC. clang compiles its programs for sim, and what stands for their PTX and cubin is text that the driver loads.
#pragma once
#pragma clang system_header

#include <lt_hosted.h>

typedef struct _nvrtcProgram* nvrtcProgram;
#define LT_NVRTC_RESULTS(X) \
  X(NVRTC_SUCCESS) X(NVRTC_ERROR_OUT_OF_MEMORY) X(NVRTC_ERROR_PROGRAM_CREATION_FAILURE) X(NVRTC_ERROR_INVALID_INPUT) \
  X(NVRTC_ERROR_INVALID_PROGRAM) X(NVRTC_ERROR_INVALID_OPTION) X(NVRTC_ERROR_COMPILATION) \
  X(NVRTC_ERROR_BUILTIN_OPERATION_FAILURE) X(NVRTC_ERROR_NO_NAME_EXPRESSIONS_AFTER_COMPILATION) \
  X(NVRTC_ERROR_NO_LOWERED_NAMES_BEFORE_COMPILATION) X(NVRTC_ERROR_NAME_EXPRESSION_NOT_VALID) X(NVRTC_ERROR_INTERNAL_ERROR)
#define LT_ENUMERATOR(name) name,
enum nvrtcResult : int { LT_NVRTC_RESULTS(LT_ENUMERATOR) };

#pragma GCC visibility push(hidden)

inline const char* nvrtcGetErrorString(nvrtcResult error) {
  LT_NVRTC_RESULTS(LT_ERROR_NAME)
  return "NVRTC_ERROR unknown";
}
inline nvrtcResult nvrtcVersion(int* major, int* minor) {
  *major = CUDART_VERSION / 1000, *minor = CUDART_VERSION % 1000 / 10;
  return NVRTC_SUCCESS;
}

// module_calls.py answers these.
#define LT_NVRTC(name, parameters, ...) inline nvrtcResult name parameters { return nvrtcResult(lt::ask(__VA_ARGS__)); }
LT_NVRTC(nvrtcCreateProgram, (nvrtcProgram* made, const char* source, const char* name, int header_count,
                              const char* const* headers, const char* const* header_names),
         __func__, *made = lt::new_handle<nvrtcProgram>(), source, name, header_count, headers, header_names)
LT_NVRTC(nvrtcDestroyProgram, (nvrtcProgram* program), __func__, *program)
LT_NVRTC(nvrtcAddNameExpression, (nvrtcProgram program, const char* expression), __func__, program, expression)
LT_NVRTC(nvrtcCompileProgram, (nvrtcProgram program, int count, const char* const* options), __func__, program, count, options)
LT_NVRTC(nvrtcGetLoweredName, (nvrtcProgram program, const char* expression, const char** name), __func__, program,
         expression, name)
#define LT_NVRTC_OUTPUT(name, is_log) \
  LT_NVRTC(name##Size, (nvrtcProgram program, size_t* size), "program_output", program, is_log, size, nullptr) \
  LT_NVRTC(name, (nvrtcProgram program, char* text), "program_output", program, is_log, nullptr, text)
LT_NVRTC_OUTPUT(nvrtcGetProgramLog, true) LT_NVRTC_OUTPUT(nvrtcGetPTX, false) LT_NVRTC_OUTPUT(nvrtcGetCUBIN, false)

extern "C" {
nvrtcResult nvrtcGetNumSupportedArchs(int*), nvrtcGetSupportedArchs(int*);
nvrtcResult nvrtcGetLTOIRSize(nvrtcProgram, size_t*), nvrtcGetLTOIR(nvrtcProgram, char*);
}

#pragma GCC visibility pop
