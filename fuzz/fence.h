#include <stddef.h>

void __asan_poison_memory_region(const volatile void *start, size_t nbytes);
void __asan_unpoison_memory_region(const volatile void *start, size_t nbytes);

/* Of a block, leave only its contents addressable. */
static inline void fence(const void *block, size_t capacity, const void *data, size_t nbytes) {
    __asan_poison_memory_region(block, capacity);
    __asan_unpoison_memory_region(data, nbytes);
}
