// Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011), and each element's stream of its bits.
//
// An element's bits depend on the state and on its index alone, never on how threads are scheduled.

namespace rng {

struct Block { uint32 x, y, z, w; };

inline Block philox(Block c, uint32 key0, uint32 key1) {
#pragma unroll
  for (int round = 0; round < 10; ++round) {
    const uint64 a = uint64(0xD2511F53u) * c.x, b = uint64(0xCD9E8D57u) * c.z;
    c = {uint32(b >> 32) ^ c.y ^ key0, uint32(b), uint32(a >> 32) ^ c.w ^ key1, uint32(a)};
    key0 += 0x9E3779B9u;
    key1 += 0xBB67AE85u;
  }
  return c;
}

// One draw's key: a hash of the state, so that any contents will do. `count` is even. Of the
// Mersenne Twister's long state the two ends are enough, and one thread has to go through them.
inline Block digest(uint32* state, int64 count, int64 stride) {
  Block key = {};
  for (int64 at = 0; at < count; at += 2) {
    if (at == 8 && count > 16) at = count - 8;
    key = philox(key, *shifted(state, at * stride), *shifted(state, (at + 1) * stride));
  }
  return key;
}

// The first two words count the draws.
inline void advance(uint32* state, int64 stride) {
  if (++*state == 0) ++*shifted(state, stride);
}

class Stream {
 public:
  Stream(const uint32* key, uint64 index)
      : key0(key[0]), key1(key[1]),
        counter{0, key[2], uint32(index), uint32(index >> 32) ^ key[3]} {}

  Block next() {
    const Block block = philox(counter, key0, key1);
    if (++counter.x == 0) ++counter.y;
    return block;
  }

  uint64 bits() {
    has_spare = !has_spare;
    if (!has_spare) return spare;
    const Block block = next();
    spare = uint64(block.w) << 32 | block.z;
    return uint64(block.y) << 32 | block.x;
  }

 private:
  uint32 key0, key1;
  Block counter;
  uint64 spare = 0;
  bool has_spare = false;
};

// Where a random permutation of the integers below `n` takes `index`: a Feistel network on as many
// bits as `n` has, applied until the result is below `n`. It is poor for a small `n`.
inline int64 permuted(const uint32* key, uint64 index, uint64 n) {
  int width = 0;
  while ((n - 1) >> width) ++width;
  const int low_width = width / 2;
  const uint32 low_mask = (1ull << low_width) - 1, high_mask = (1ull << (width - low_width)) - 1;
  do {
    uint32 low = index & low_mask, high = index >> low_width;
#pragma unroll 1
    for (uint32 round = 0; round < 12; round += 2) {
      high ^= philox({low, round, key[2], key[3]}, key[0], key[1]).x & high_mask;
      low ^= philox({high, round + 1, key[2], key[3]}, key[0], key[1]).x & low_mask;
    }
    index = uint64(high) << low_width | low;
  } while (index >= n);
  return index;
}

// The same for rows of `n` elements, each with a permutation of its own.
inline int64 permuted_in_row(const uint32* key, uint64 index, uint64 n) {
  const Block own = Stream(key, index / n).next();
  const uint32 words[] = {own.x, own.y, own.z, own.w};
  return permuted(words, index % n, n);
}

}  // namespace rng
