// Runs a kernel's blocks one after another, last to first.
//
// Threads that cooperate are fibers. A warp goes as far as it can before the next one starts, and
// the order turns round at each barrier, which shows up a kernel that lacks one.

#include <memory>
#include <ucontext.h>

#include "threads.h"

__thread Dimension gridDim, blockIdx, blockDim, threadIdx;

namespace {

constexpr int THREADS = 256, WARP = 32;
enum Waiting { FOR_WARP, FOR_BLOCK, FOR_WORK };
using Kernel = void (*)(void**);
using Place = void* [5];

struct Fiber {
  Place place;
  Waiting waiting;
  unsigned shuffles, offered[2];
  char stack[32 << 10];
};

struct Block {
  Place place;
  Kernel kernel;
  void** values;
  bool votes = false, verdict = false;
  Fiber fibers[THREADS];
};

thread_local std::unique_ptr<Block> owned;
__thread Block* block;

// Unlike `swapcontext`, these make no system call. No caller may count on what they leave alone.
[[gnu::noipa]] void jump(Place to) { __builtin_longjmp(to, 1); }
[[gnu::noipa]] void swap(Place from, Place to) {
  if (!__builtin_setjmp(from)) jump(to);
}
[[gnu::noipa]] void start(ucontext_t* context) {
  if (!__builtin_setjmp(block->place)) setcontext(context);
}

void wait(Waiting waiting) {
  Fiber& fiber = block->fibers[threadIdx.x];
  fiber.waiting = waiting;
  swap(fiber.place, block->place);
}

void work() {
  while (true) {
    block->fibers[threadIdx.x].shuffles = 0;
    wait(FOR_WORK);
    block->kernel(block->values);
  }
}

void make_fibers() {
  owned.reset(block = new Block);
  for (threadIdx.x = 0; threadIdx.x < THREADS; ++threadIdx.x) {
    ucontext_t context;
    getcontext(&context);
    context.uc_stack = {block->fibers[threadIdx.x].stack, 0, sizeof(Fiber::stack)};
    makecontext(&context, work, 0);
    start(&context);
  }
}

bool agree(const Fiber* fibers, int count) {
  while (--count) {
    if (fibers[count].waiting != fibers[0].waiting) return false;
  }
  return true;
}

bool run_block() {
  for (int mirror = THREADS - 1;; mirror ^= THREADS - 1) {
    block->verdict = block->votes;
    block->votes = false;
    for (int first = 0; first < THREADS; first += WARP) {
      const Fiber* warp = &block->fibers[(first ^ mirror) / WARP * WARP];
      do {
        for (int lane = 0; lane < WARP; ++lane) {
          threadIdx.x = (first + lane) ^ mirror;
          swap(block->place, block->fibers[threadIdx.x].place);
        }
        if (!agree(warp, WARP)) return false;
      } while (warp->waiting == FOR_WARP);
    }
    if (!agree(block->fibers, THREADS)) return false;
    if (block->fibers[0].waiting == FOR_WORK) return true;
  }
}

}  // namespace

int __syncthreads_or(int vote) {
  block->votes |= vote != 0;
  wait(FOR_BLOCK);
  return block->verdict;
}

unsigned __shfl_xor_sync(unsigned everyone, unsigned value, int lanes) {
  if (everyone != ~0u || lanes >= WARP) __builtin_trap();
  Fiber& fiber = block->fibers[threadIdx.x];
  const int turn = fiber.shuffles++ % 2;
  fiber.offered[turn] = value;
  wait(FOR_WARP);
  return block->fibers[threadIdx.x ^ lanes].offered[turn];
}

// Gives false if only some threads came to a shuffle or a barrier. On a GPU that is undefined.
extern "C" bool launch(Kernel kernel, void** values, int blocks, int threads, bool cooperate) {
  gridDim.x = blocks;
  blockDim.x = threads;
  if (cooperate && threads != THREADS) return false;
  if (cooperate && !block) make_fibers();
  for (blockIdx.x = blocks; blockIdx.x--;) {
    if (!cooperate) {
      for (threadIdx.x = threads; threadIdx.x--;) kernel(values);
      continue;
    }
    block->kernel = kernel;
    block->values = values;
    if (!run_block()) {
      block = nullptr;
      return false;
    }
  }
  return true;
}
