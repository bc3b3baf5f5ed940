// From a thread's number to the elements that it works on.

inline int64 thread_index() { return int64(blockIdx.x) * blockDim.x + threadIdx.x; }

// A row-major index, axis by axis. `Index` is 32 bits where that will do: GPUs divide slowly.
template <int rank, class Index> struct Position {
  Index along[rank];

  Position(const int64 (&shape)[rank], Index index) {
#pragma unroll
    for (int axis = rank - 1; axis > 0; --axis) {
      along[axis] = index % Index(shape[axis]);
      index /= Index(shape[axis]);
    }
    along[0] = index;
  }

  int64 offset(const int64 (&strides)[rank]) const {
    int64 bytes = 0;
#pragma unroll
    for (int axis = 0; axis < rank; ++axis) bytes += strides[axis] * int64(along[axis]);
    return bytes;
  }
};

template <class T> T* shifted(T* element, int64 bytes) { return (T*)((char*)element + bytes); }

// Neighbouring elements, which one instruction loads or stores.
template <class T, int count> struct alignas(sizeof(T) * count) Pack { T lanes[count]; };
