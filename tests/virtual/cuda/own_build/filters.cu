#include <cudnn_of_tomorrow.h>

static cudnnTomorrow_t handle;

void filter(float* x) { cudnnFilter(handle, x); }
extern "C" void filter_directly(float* x) { filter(x); }
