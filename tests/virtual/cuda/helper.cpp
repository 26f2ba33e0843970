#include <cuda_runtime.h>

float twice_on_host(float x) { return make_float2(x, 2 * x).y; }
