// The lanes along one axis of an operand and of a result, and a sweep that carries a total along.

namespace lanes {

constexpr int ITEMS = 8;  // The neighbouring elements that one thread takes at a time.

template <class T> struct Lane {
  static constexpr int PACKED = sizeof(T) == 1 ? 8 : 16 / sizeof(T);
  using Packed = Pack<T, PACKED>;
  T* first;
  int64 step;

  T& operator[](int64 index) const { return *shifted(first, index * step); }

  bool can_pack(int64 index, int count) const {
    return count == ITEMS && step == sizeof(T) && uint64(&(*this)[index]) % sizeof(Packed) == 0;
  }
  void load(T (&items)[ITEMS], int64 index, int count) const {
    if (can_pack(index, count)) {
#pragma unroll
      for (int k = 0; k < ITEMS; k += PACKED) {
        const Packed pack = *(Packed*)(first + index + k);
#pragma unroll
        for (int j = 0; j < PACKED; ++j) items[k + j] = pack.lanes[j];
      }
      return;
    }
#pragma unroll
    for (int k = 0; k < ITEMS; ++k) items[k] = k < count ? (*this)[index + k] : T{};
  }
  void store(const T (&items)[ITEMS], int64 index, int count) const {
    if (can_pack(index, count)) {
#pragma unroll
      for (int k = 0; k < ITEMS; k += PACKED) {
        Packed pack;
#pragma unroll
        for (int j = 0; j < PACKED; ++j) pack.lanes[j] = items[k + j];
        *(Packed*)(first + index + k) = pack;
      }
      return;
    }
#pragma unroll
    for (int k = 0; k < ITEMS; ++k) {
      if (k < count) (*this)[index + k] = items[k];
    }
  }
};

// Where one array's lanes lie.
template <int rank> struct Layout {
  int64 shape[rank], strides[rank], step;

  template <class T> Lane<T> lane(T* first, int64 number) const {
    return {shifted(first, Position<rank, uint64>(shape, number).offset(strides)), step};
  }
};

// Calls `leave` with each run of elements and their running totals. Where a lane has several
// parts, an earlier launch that is `summing` must have left the total of each in `totals`.
template <class State, class T, class Enter, class Combine, class Leave>
void sweep(const block::Seat& seat, Lane<T> from, State* totals, bool summing, Enter enter,
           Combine combine, Leave leave) {
  totals += seat.lane * seat.parts;
  State before = {}, carry = {};
  if (seat.part && !summing) {
    before = totals[0];
#pragma unroll 8
    for (uint32 part = 1; part < seat.part; ++part) before = combine(before, totals[part]);
  }
  for (int64 tile = seat.begin; tile < seat.stop; tile += ITEMS << seat.bits) {
    const int64 first = tile + seat.rank * ITEMS;
    const int count = op::clip<int64>(seat.end - first, 0, ITEMS);
    T x[ITEMS];
    from.load(x, first, count);
    State running[ITEMS] = {enter(x[0])};
#pragma unroll
    for (int k = 1; k < ITEMS; ++k) running[k] = combine(running[k - 1], enter(x[k]));
    const State last = block::scan(seat, running, combine);
    if (!summing) {
#pragma unroll
      for (int k = 0; k < ITEMS; ++k) {
        if (tile > seat.begin) running[k] = combine(carry, running[k]);
        if (seat.part) running[k] = combine(before, running[k]);
      }
      leave(x, running, first, count);
    }
    carry = tile > seat.begin ? combine(carry, last) : last;
  }
  if (summing && seat.has_lane && !seat.rank) totals[seat.part] = carry;
}

}  // namespace lanes
