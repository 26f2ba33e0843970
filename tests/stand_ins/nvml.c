// A stand-in for libnvidia-ml.so.1 with two cards. Tests set its state directly.
typedef unsigned long long u64;
enum { OK = 0, NOT_FOUND = 6, INSUFFICIENT_SIZE = 7 };

struct Process { unsigned pid; u64 used; unsigned gpu_instance, compute_instance; };
struct Memory { unsigned version; u64 total, reserved, free, used; };
struct Card { u64 used; unsigned listed; struct Process processes[4]; };

struct Card cards[2];
int init_error, memory_error, list_error, listed_under_mps, mig_card = -1;

int nvmlInitWithFlags(unsigned flags) { return init_error; }
int nvmlShutdown(void) { return OK; }
const char* nvmlErrorString(int error) { return "planted error"; }
int nvmlDeviceGetCount_v2(unsigned* count) { *count = 2; return OK; }

int nvmlDeviceGetHandleByIndex_v2(unsigned n, struct Card** card) { *card = &cards[n]; return OK; }

// Card n is on bus n, as in 0000:01:00.0.
int nvmlDeviceGetHandleByPciBusId_v2(const char* id, struct Card** card) {
  if (id[6] != '0' && id[6] != '1') return NOT_FOUND;
  *card = &cards[id[6] - '0'];
  return OK;
}

int nvmlDeviceGetHandleByUUID(const char* uuid, struct Card** card) {
  if (mig_card < 0 || uuid[0] != 'M') return NOT_FOUND;
  *card = &cards[mig_card];
  return OK;
}

int nvmlDeviceGetMemoryInfo_v2(struct Card* card, struct Memory* memory) {
  memory->used = card->used;
  memory->free = (card - cards + 1) * (10ull << 30) - card->used;
  return memory_error;
}

static int list(struct Card* card, int mps, unsigned* count, struct Process* out) {
  const unsigned room = *count;
  if (list_error) return list_error;
  *count = mps == listed_under_mps ? card->listed : 0;
  if (room < *count) return INSUFFICIENT_SIZE;
  for (unsigned i = 0; i < *count; ++i) out[i].pid = card->processes[i].pid, out[i].used = card->processes[i].used;
  return OK;
}

int nvmlDeviceGetComputeRunningProcesses_v3(struct Card* c, unsigned* n, struct Process* out) { return list(c, 0, n, out); }
#ifndef OLD_DRIVER
int nvmlDeviceGetMPSComputeRunningProcesses_v3(struct Card* c, unsigned* n, struct Process* out) { return list(c, 1, n, out); }
#endif
