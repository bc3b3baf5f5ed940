// Threads that work together on lanes of elements. `teams.py` says how they are shared out.
//
// Every thread of a block must come to each of these functions. They combine values in an order
// that the threads' numbers fix, so results are the same on every run and on every card.

namespace block {

constexpr int THREADS = 256;

struct Teams { int64 lanes, length, groups, parts, span, low, bits; };

// A thread's place. Its `rank` in its team is `bits` bits of its number, from bit `low` on.
struct Seat {
  int low, bits, rank;
  uint32 group, part, parts;
  bool has_lane;
  int64 lane;
  int64 begin, stop;  // The block's part of each of its lanes.
  int64 end;          // `stop`, but `begin` for a team that has no lane.

  Seat(const Teams& teams) : low(teams.low), bits(teams.bits), parts(teams.parts) {
    rank = threadIdx.x >> low & ((1 << bits) - 1);
    group = blockIdx.x % uint32(teams.groups);
    part = blockIdx.x / uint32(teams.groups);
    lane = int64(group) * (THREADS >> bits);
    lane += low ? threadIdx.x & ((1 << low) - 1) : threadIdx.x >> bits;
    has_lane = lane < teams.lanes;
    if (!has_lane) lane = 0;
    begin = part * teams.span;
    stop = op::minimum(begin + teams.span, teams.length);
    end = has_lane ? stop : begin;
  }
};

template <class T> struct Words {
  static constexpr int COUNT = (sizeof(T) + 3) / 4;
  uint32 at[COUNT];

  static Words of(T value) {
    Words words = {};
    memcpy(&words, &value, sizeof value);
    return words;
  }
  T value() const {
    T value;
    memcpy(&value, this, sizeof value);
    return value;
  }
};

// What another block has written during this launch. It must not come from this one's cache.
template <class T> T fresh(const void* place) {
  Words<T> words;
#pragma unroll
  for (int k = 0; k < words.COUNT; ++k) words.at[k] = ((const volatile uint32*)place)[k];
  return words.value();
}

// The value of the thread whose number differs from this one's in one bit.
template <class T> T exchange(T own, int bit) {
  __shared__ Words<T> table[THREADS];
  Words<T> words = Words<T>::of(own);
  if (bit < 5) {
#pragma unroll
    for (int k = 0; k < words.COUNT; ++k) words.at[k] = __shfl_xor_sync(~0u, words.at[k], 1 << bit);
  } else {
    table[threadIdx.x] = words;
    __syncthreads();
    words = table[threadIdx.x ^ 1 << bit];
    __syncthreads();
  }
  return words.value();
}

template <class T, class Combine> T fold(const Seat& seat, T own, Combine combine) {
#pragma unroll 1
  for (int bit = seat.low; bit < seat.low + seat.bits; ++bit) {
    const T other = exchange(own, bit);
    own = threadIdx.x >> bit & 1 ? combine(other, own) : combine(own, other);
  }
  return own;
}

// From each thread's running totals to its team's. Gives the last of those.
//
// The total of a first half is joined to each total of the second, so with positive terms no
// rounding can make a total fall below the one before.
template <class T, int count, class Combine>
T scan(const Seat& seat, T (&totals)[count], Combine combine) {
  T last = totals[count - 1];
#pragma unroll 1
  for (int bit = seat.low; bit < seat.low + seat.bits; ++bit) {
    const T other = exchange(last, bit);
    const bool is_second = threadIdx.x >> bit & 1;
#pragma unroll
    for (int k = 0; k < count; ++k) {
      if (is_second) totals[k] = combine(other, totals[k]);
    }
    last = is_second ? combine(other, last) : combine(last, other);
  }
  return last;
}

// Whether `count` blocks have now come here, with all that they wrote. The counter is then 0 again.
inline bool is_last(uint32* arrivals, uint32 count) {
  __threadfence();
  __syncthreads();
  const bool last = __syncthreads_or(!threadIdx.x && atomicInc(arrivals, count - 1) == count - 1);
  __threadfence();
  return last;
}

}  // namespace block
