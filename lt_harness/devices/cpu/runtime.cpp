// Runs a compiled kernel's grid on cpu: blocks are spread over a pool of threads, and where the threads of a block
// wait for each other, each is a fiber.

#include <pthread.h>
#include <setjmp.h>
#include <stdint.h>
#include <sys/mman.h>

#define EXPORT extern "C" __attribute__((visibility("default")))

// Saves the callee-saved registers and the stack pointer in *from, and resumes the stack `to`.
extern "C" __attribute__((visibility("hidden"))) void lt_switch(void** from, void* to);
#if defined(__x86_64__)
constexpr int kSavedWords = 8, kReturnWord = 6;
asm(".text\n lt_switch:\n"
    "push %rbp\n push %rbx\n push %r12\n push %r13\n push %r14\n push %r15\n"
    "mov %rsp, (%rdi)\n mov %rsi, %rsp\n"
    "pop %r15\n pop %r14\n pop %r13\n pop %r12\n pop %rbx\n pop %rbp\n ret\n");
#elif defined(__aarch64__)
constexpr int kSavedWords = 20, kReturnWord = 11;
asm(".text\n .p2align 2\n lt_switch:\n sub sp, sp, #160\n"
    "stp x19, x20, [sp]\n stp x21, x22, [sp, #16]\n stp x23, x24, [sp, #32]\n stp x25, x26, [sp, #48]\n"
    "stp x27, x28, [sp, #64]\n stp x29, x30, [sp, #80]\n stp d8, d9, [sp, #96]\n stp d10, d11, [sp, #112]\n"
    "stp d12, d13, [sp, #128]\n stp d14, d15, [sp, #144]\n"
    "mov x9, sp\n str x9, [x0]\n mov sp, x1\n"
    "ldp x19, x20, [sp]\n ldp x21, x22, [sp, #16]\n ldp x23, x24, [sp, #32]\n ldp x25, x26, [sp, #48]\n"
    "ldp x27, x28, [sp, #64]\n ldp x29, x30, [sp, #80]\n ldp d8, d9, [sp, #96]\n ldp d10, d11, [sp, #112]\n"
    "ldp d12, d13, [sp, #128]\n ldp d14, d15, [sp, #144]\n add sp, sp, #160\n ret\n");
#endif

namespace {

constexpr unsigned kMaxThreads = 1024;
constexpr uint64_t kStackBytes = 576 * 1024 + 192;  // CUDA's 512 KiB and more; the odd end spreads cache sets
enum { kThreadIdx = 0, kBlockIdx = 3, kBlockDim = 6, kGridDim = 9, kLane = 12 };
enum Wait { kReady, kDone, kBarrier, kBallot, kShuffle, kActiveLanes };

struct Job {
  void (*thread)(const char*);
  const char* packed;
  const unsigned* extents;  // the block's, then the grid's
  bool waits;
  uint64_t blocks, share, next_block;
  const char* fault;
};

struct Fiber {
  void* stack_pointer;
  Wait wait;
  unsigned mask, source, index[3];
  uint64_t offered, received;
};

struct Worker {
  unsigned coordinates[13];
  Job* job;
  Fiber* running;
  void* scheduler;
  char* stacks;
  jmp_buf abandon;
  Fiber fibers[kMaxThreads];
};

thread_local Worker* worker;

[[noreturn]] void fail(const char* message) {
  __atomic_store_n(&worker->job->fault, message, __ATOMIC_RELAXED);
  _longjmp(worker->abandon, 1);
}

uint64_t wait_for(Wait wait, unsigned mask, uint64_t offered, unsigned source = 0) {
  Fiber& fiber = *worker->running;
  fiber.wait = wait, fiber.mask = mask, fiber.offered = offered, fiber.source = source;
  lt_switch(&fiber.stack_pointer, worker->scheduler);
  return fiber.received;
}

void fiber_main() {
  worker->job->thread(worker->job->packed);
  wait_for(kDone, 0, 0);
}

// Completes each warp operation that all its lanes have reached. Lanes that have exited do not count.
bool release_lanes(Fiber* warp, unsigned lanes) {
  bool released = false;
  for (unsigned first = 0; first < lanes; ++first) {
    const Wait wait = warp[first].wait;
    if (wait < kBallot) continue;
    const unsigned mask = warp[first].mask;
    unsigned arrived = 0, absent = 0, votes = 0;
    for (unsigned lane = 0; lane < lanes; ++lane) {
      if (warp[lane].wait == wait && warp[lane].mask == mask) {
        arrived |= 1u << lane, votes |= unsigned(warp[lane].offered & 1) << lane;
      } else if (warp[lane].wait != kDone) {
        absent |= 1u << lane;
      }
    }
    if (absent & mask) continue;
    for (unsigned lane = 0; lane < lanes; ++lane) {
      if (!(arrived >> lane & 1)) continue;
      Fiber& fiber = warp[lane];
      fiber.received = wait != kShuffle ? votes : warp[arrived >> fiber.source & 1 ? fiber.source : lane].offered;
      fiber.wait = kReady;
    }
    released = true;
  }
  return released;
}

void run_warp(Worker& self, Fiber* warp, unsigned lanes) {
  do {
    for (unsigned lane = 0; lane < lanes; ++lane) {
      if (warp[lane].wait != kReady) continue;
      self.running = &warp[lane];
      __builtin_memcpy(self.coordinates, warp[lane].index, sizeof warp->index);
      self.coordinates[kLane] = lane;
      lt_switch(&self.scheduler, warp[lane].stack_pointer);
    }
  } while (release_lanes(warp, lanes));
}

void run_fibers(Worker& self, unsigned threads) {
  for (unsigned first = 0; first < threads; ++first) {
    void** frame = reinterpret_cast<void**>(self.stacks + (first + 1) * kStackBytes) - kSavedWords;
    frame[kReturnWord] = reinterpret_cast<void*>(fiber_main);
    self.fibers[first].stack_pointer = frame, self.fibers[first].wait = kReady;
  }
  for (bool waiting = true; waiting;) {
    for (unsigned first = 0; first < threads; first += 32) {
      run_warp(self, self.fibers + first, threads - first < 32 ? threads - first : 32);
    }
    unsigned votes = 0;
    waiting = false;
    for (Fiber* fiber = self.fibers; fiber < self.fibers + threads; ++fiber) {
      if (fiber->wait > kBarrier) fail("deadlock: a warp operation waits for lanes that never reach it");
      if (fiber->wait == kBarrier) waiting = true, votes += fiber->offered;
    }
    for (Fiber* fiber = self.fibers; fiber < self.fibers + threads; ++fiber) {
      if (fiber->wait == kBarrier) fiber->wait = kReady, fiber->received = votes;
    }
  }
}

// Steps x, y and z through their extents, and returns false when they come round to zero.
bool advance(unsigned* index, const unsigned* extents) {
  for (int axis = 0; axis < 3; ++axis) {
    if (++index[axis] < extents[axis]) return true;
    index[axis] = 0;
  }
  return false;
}

void* reserve(uint64_t bytes) {
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED) return nullptr;
  madvise(memory, bytes, MADV_NOHUGEPAGE);
  return memory;
}

void run_blocks(Job& job) {
  static const char* const no_memory = "there is no memory for the stacks of its threads";
  if (!worker && !(worker = static_cast<Worker*>(reserve(sizeof(Worker))))) return void(job.fault = no_memory);
  Worker& self = *worker;
  self.job = &job;
  if (_setjmp(self.abandon)) return;
  unsigned* at = self.coordinates;
  const unsigned *block = job.extents, *grid = job.extents + 3, threads = block[0] * block[1] * block[2];
  __builtin_memset(at, 0, sizeof self.coordinates);
  __builtin_memcpy(at + kBlockDim, job.extents, 6 * sizeof(unsigned));
  if (job.waits) {
    if (!self.stacks && !(self.stacks = static_cast<char*>(reserve(kMaxThreads * kStackBytes)))) fail(no_memory);
    Fiber* fiber = self.fibers;
    do __builtin_memcpy(fiber++->index, at, sizeof fiber->index);
    while (advance(at, block));
  }
  while (!__atomic_load_n(&job.fault, __ATOMIC_RELAXED)) {
    const uint64_t first = __atomic_fetch_add(&job.next_block, job.share, __ATOMIC_RELAXED);
    if (first >= job.blocks) return;
    at[kBlockIdx] = first % grid[0], at[kBlockIdx + 1] = first / grid[0] % grid[1];
    at[kBlockIdx + 2] = first / grid[0] / grid[1];
    for (uint64_t left = job.blocks - first < job.share ? job.blocks - first : job.share; left; --left) {
      if (job.waits) {
        run_fibers(self, threads);
      } else if (threads == 1) {
        job.thread(job.packed);
      } else {
        do job.thread(job.packed);
        while (advance(at, block));
      }
      advance(at + kBlockIdx, grid);
    }
  }
}

// The caller works too, and waits only for helpers that joined in, so a small launch never waits for one to wake.
struct {
  pthread_mutex_t one_launch = PTHREAD_MUTEX_INITIALIZER, lock = PTHREAD_MUTEX_INITIALIZER;
  pthread_cond_t posted = PTHREAD_COND_INITIALIZER, finished = PTHREAD_COND_INITIALIZER;
  Job* job = nullptr;
  unsigned helpers = 0, openings = 0, working = 0;
} pool;

void* help(void*) {
  pthread_mutex_lock(&pool.lock);
  for (;;) {
    while (!pool.openings) pthread_cond_wait(&pool.posted, &pool.lock);
    --pool.openings, ++pool.working;
    pthread_mutex_unlock(&pool.lock);
    run_blocks(*pool.job);
    pthread_mutex_lock(&pool.lock);
    if (!--pool.working) pthread_cond_signal(&pool.finished);
  }
}

void run_on_pool(Job& job, unsigned helpers) {
  pthread_mutex_lock(&pool.one_launch);
  pthread_mutex_lock(&pool.lock);
  for (pthread_t thread; pool.helpers < helpers && !pthread_create(&thread, nullptr, help, nullptr);) ++pool.helpers;
  pool.job = &job, pool.openings = helpers;
  pthread_mutex_unlock(&pool.lock);
  pthread_cond_broadcast(&pool.posted);
  run_blocks(job);
  pthread_mutex_lock(&pool.lock);
  pool.openings = 0;
  while (pool.working) pthread_cond_wait(&pool.finished, &pool.lock);
  pthread_mutex_unlock(&pool.lock);
  pthread_mutex_unlock(&pool.one_launch);
}

}  // namespace

EXPORT unsigned lt_coordinate(int which) { return worker->coordinates[which]; }
EXPORT void lt_trap(const char* message) { fail(message); }
EXPORT int lt_barrier(int vote) { return wait_for(kBarrier, 0, vote); }
EXPORT unsigned lt_ballot(unsigned mask, int vote) { return wait_for(kBallot, mask, vote); }
EXPORT unsigned lt_active_lanes() { return wait_for(kActiveLanes, 0, 1); }
EXPORT void lt_sync_warp(unsigned mask) { wait_for(kBallot, mask, 0); }
EXPORT unsigned lt_shuffle32(unsigned mask, unsigned bits, unsigned lane) {
  return wait_for(kShuffle, mask, bits, lane);
}
EXPORT uint64_t lt_shuffle64(unsigned mask, uint64_t bits, unsigned lane) {
  return wait_for(kShuffle, mask, bits, lane);
}

// Returns why the kernel stopped, or null.
EXPORT const char* lt_run(void (*thread)(const char*), const char* packed, const unsigned* extents, bool waits,
                          unsigned threads) {
  const uint64_t blocks = uint64_t(extents[3]) * extents[4] * extents[5];
  if (threads > blocks) threads = blocks;
  Job job = {thread, packed, extents, waits, blocks, blocks / (16 * threads) + 1, 0, nullptr};
  threads > 1 ? run_on_pool(job, threads - 1) : run_blocks(job);
  return job.fault;
}
