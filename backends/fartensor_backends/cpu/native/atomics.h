/* Sequentially consistent operations on a shared integer. MSVC has no <stdatomic.h> by default. */

#include <stdint.h>

#ifdef _WIN32
#define WIN32_LEAN_AND_MEAN
#define NOMINMAX
#include <windows.h>
#define yield_core() ((void)SwitchToThread())
#else
#include <sched.h>
#define yield_core() ((void)sched_yield())
#endif

#ifdef _MSC_VER
#define shared_value(at) InterlockedCompareExchange64(at, 0, 0)
#define shared_add(at, more) ((void)InterlockedExchangeAdd64(at, more))
#define shared_swap(at, old, value) (InterlockedCompareExchange64(at, value, old) == (old))
#else
#define shared_value(at) __atomic_load_n(at, __ATOMIC_SEQ_CST)
#define shared_add(at, more) ((void)__atomic_fetch_add(at, more, __ATOMIC_SEQ_CST))
#define shared_swap(at, old, value) __sync_bool_compare_and_swap(at, old, value)
#endif
