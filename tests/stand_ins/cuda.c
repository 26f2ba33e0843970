// A stand-in for libcuda.so.1. Its GPU 0 is the faster card, which is the second in nvml.c.
char* getenv(const char* name);

int cuInit(unsigned flags) { return 0; }

int cuDeviceGet(int* device, int ordinal) {
  *device = getenv("CUDA_VISIBLE_DEVICES")[0] - '0';
  return *device == 0 || *device == 1 ? 0 : 100;
}

int cuDeviceGetPCIBusId(char* id, int length, int device) {
  for (int at = 0; at < 13; ++at) id[at] = (device ? "0000:00:00.0" : "0000:01:00.0")[at];
  return 0;
}

int cuDeviceGetUuid_v2(char* uuid, int device) { return 0; }
