// A stable sort of short lanes, and a search of long ones for the element of a given rank.

namespace ordering {

// Sorts the `count` lanes that lie `1 << bits` apart in shared memory, and their positions with
// them. It is Batcher's bitonic network with every comparator facing one way, so the places past
// `length` are never touched.
template <class T> void sort(T* keys, uint16* positions, int count, int bits, int length) {
  for (int merged = 0; merged < bits; ++merged) {
    for (int bit = merged; bit >= 0; --bit) {
      __syncthreads();
      for (int pair = threadIdx.x; pair < count << bits >> 1; pair += block::THREADS) {
        const int a = pair >> bit << (bit + 1) | (pair & ((1 << bit) - 1));
        const int b = a ^ (bit == merged ? (2 << bit) - 1 : 1 << bit);
        if ((b & ((1 << bits) - 1)) >= length) continue;
        const T x = keys[a], y = keys[b];
        const uint16 p = positions[a], q = positions[b];
        if (p < q ? op::sorts_before(widen(y), widen(x)) : !op::sorts_before(widen(x), widen(y))) {
          keys[a] = y, keys[b] = x;
          positions[a] = q, positions[b] = p;
        }
      }
    }
  }
  __syncthreads();
}

// An integer of a real number's size that sorts as it does.
template <class T> uint64 key_of(T x) {
  constexpr uint64 top = 1ull << (8 * sizeof x - 1), all = top | (top - 1);
  if constexpr (is_float<T>) {
    uint64 bits = 0;
    memcpy(&bits, &x, sizeof x);
    return x != x ? all : x == 0 ? top : bits & top ? ~bits & all : bits | top;
  } else {
    return (uint64(x) ^ (is_signed<T> ? top : 0)) & all;
  }
}

// The first bytes of the key that is sought, and how many keys begin lower, and the same.
struct Search {
  uint64 prefix, lower, level, counts[block::THREADS];
  uint32 arrivals;
};

// Finds the byte at `shift`. A whole block must be one team.
template <class T>
void narrow(const block::Seat& seat, lanes::Lane<T> from, Search& search, int shift, uint64 kth) {
  __shared__ uint32 counts[block::THREADS];
  const uint64 prefix = search.prefix, lower = search.lower;
  counts[threadIdx.x] = 0;
  __syncthreads();
  for (int64 first = seat.begin + seat.rank * lanes::ITEMS; first < seat.end;
       first += block::THREADS * lanes::ITEMS) {
    const int count = op::minimum<int64>(seat.end - first, lanes::ITEMS);
    T x[lanes::ITEMS];
    from.load(x, first, count);
#pragma unroll
    for (int k = 0; k < lanes::ITEMS; ++k) {
      const uint64 bytes = key_of(widen(x[k])) >> shift;
      if (k < count && bytes >> 8 == prefix) atomicAdd(&counts[bytes & 255], 1u);
    }
  }
  __syncthreads();
  uint64* const total = &search.counts[threadIdx.x];
  if (counts[threadIdx.x]) atomicAdd(total, uint64(counts[threadIdx.x]));
  if (!block::is_last(&search.arrivals, seat.parts)) return;

  const uint64 own = block::fresh<uint64>(total);
  *total = 0;
  uint64 through[1] = {own};
  block::scan(seat, through, [](uint64 a, uint64 b) { return a + b; });
  if (lower + through[0] - own <= kth && kth < lower + through[0]) {
    search.prefix = prefix << 8 | threadIdx.x;
    search.lower = lower + through[0] - own;
    search.level = own;
  }
}

}  // namespace ordering
