// How a kernel tells of a bad value, for the host to read at its next wait. See `checks.py`.

// The first word has a bit for each check. Each check then has 64 words, to say what it found.
inline void fail(uint64* verdicts, int64 check, int word, uint64 value) {
  atomicOr(verdicts, 1ull << check);
  atomicMax(verdicts + 1 + 64 * check + word, value);
}

// An index as counted from the start; or 0, if it is out of range.
template <class T> int64 checked(T index, int64 length, uint64* verdicts, int64 check, int axis) {
  if (is_signed<T> && int64(index) < 0) {
    if (int64(index) >= -length) return int64(index) + length;
    fail(verdicts, check, 2 * axis, -uint64(index));
  } else {
    if (uint64(index) < uint64(length)) return index;
    fail(verdicts, check, 2 * axis + 1, index);
  }
  return 0;
}
