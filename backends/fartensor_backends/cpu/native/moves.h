/* The inner loops that NumPy has no ufunc for. They have the signature of its own. */

#include <stdint.h>
#include <string.h>

#include <numpy/npy_common.h>

typedef void (*InnerLoop)(char **, const npy_intp *, const npy_intp *, void *);

typedef struct { float re, im; } c64;
typedef struct { double re, im; } c128;
typedef struct { uint64_t low, high; } bits128;

/* `out = value` for each `x`. Dense runs have a loop of their own, which is vectorised. */
#define MAP(name, From, To, value)                                                             \
    static void name(char **at, const npy_intp *count, const npy_intp *steps, void *unused) {  \
        const npy_intp n = *count, in_step = steps[0], out_step = steps[1];                    \
        const char *in = at[0];                                                                \
        char *out = at[1];                                                                     \
        if (in_step == sizeof(From) && out_step == sizeof(To)) {                               \
            for (npy_intp i = 0; i < n; i++) {                                                 \
                const From x = ((const From *)in)[i];                                          \
                ((To *)out)[i] = value;                                                        \
            }                                                                                  \
            return;                                                                            \
        }                                                                                      \
        for (npy_intp i = 0; i < n; i++) {                                                     \
            const From x = *(const From *)(in + i * in_step);                                  \
            *(To *)(out + i * out_step) = value;                                               \
        }                                                                                      \
    }

/* The usual layouts of `where`, with masks in place of branches, so that they are vectorised. */
#define BLEND(Word, WORDS, yes_is_dense, no_is_dense)                                          \
    if (y == (yes_is_dense) * w && o == (no_is_dense) * w) {                                   \
        const int words = WORDS;                                                               \
        for (npy_intp i = 0; i < count; i++) {                                                 \
            const Word mask = -(Word)(truth[i] != 0);                                          \
            for (int k = 0; k < words; k++) {                                                  \
                const Word a = ((const Word *)yes)[yes_is_dense * i * words + k];              \
                const Word b = ((const Word *)no)[no_is_dense * i * words + k];                \
                ((Word *)out)[i * words + k] = (a & mask) | (b & ~mask);                       \
            }                                                                                  \
        }                                                                                      \
        return;                                                                                \
    }

#define BY_SIZE(bytes, Bits, Word)                                                             \
    MAP(move_##bytes, Bits, Bits, x)                                                           \
    static void copy_##bytes(char **at, const npy_intp *n, const npy_intp *steps, void *unused) { \
        if (steps[0] == bytes && steps[1] == bytes) memmove(at[1], at[0], (size_t)*n * bytes); \
        else move_##bytes(at, n, steps, NULL);                                                 \
    }                                                                                          \
    static void where_##bytes(char **at, const npy_intp *n, const npy_intp *steps, void *unused) { \
        const char *truth = at[0], *yes = at[1], *no = at[2];                                  \
        char *out = at[3];                                                                     \
        const npy_intp count = *n, t = steps[0], y = steps[1], o = steps[2], w = steps[3];     \
        if (t == 1 && w == bytes) {                                                            \
            BLEND(Word, (bytes + 7) / 8, 1, 1)                                                 \
            BLEND(Word, (bytes + 7) / 8, 0, 1)                                                 \
            BLEND(Word, (bytes + 7) / 8, 1, 0)                                                 \
        }                                                                                      \
        for (npy_intp i = 0; i < count; i++) {                                                 \
            const char *choices[2] = {no + i * o, yes + i * y}; /* With no branch to mispredict. */ \
            *(Bits *)(out + i * w) = *(const Bits *)choices[truth[i * t] != 0];                \
        }                                                                                      \
    }

BY_SIZE(1, uint8_t, uint8_t)
BY_SIZE(2, uint16_t, uint16_t)
BY_SIZE(4, uint32_t, uint32_t)
BY_SIZE(8, uint64_t, uint64_t)
BY_SIZE(16, bits128, uint64_t)

#define FOR_SIZE(loop, n) (n == 1 ? loop##_1 : n == 2 ? loop##_2 : n == 4 ? loop##_4 : n == 8 ? loop##_8 : loop##_16)

static InnerLoop copy_loop(int64_t itemsize) { return FOR_SIZE(copy, itemsize); }
static InnerLoop where_loop(int64_t itemsize) { return FOR_SIZE(where, itemsize); }

/* Conversions. Left out are half precision, a float to an integer, which C leaves undefined when it
   does not fit, and a complex number to a real one. */

#define TO_INEXACT(name, From, x)                                                              \
    MAP(name##_bool, From, uint8_t, x != 0)                                                    \
    MAP(name##_f32, From, float, (float)x)                                                     \
    MAP(name##_f64, From, double, (double)x)                                                   \
    MAP(name##_c64, From, c64, ((c64){(float)x, 0}))                                           \
    MAP(name##_c128, From, c128, ((c128){(double)x, 0}))

#define TO_ANY(name, From, x)                                                                  \
    TO_INEXACT(name, From, x)                                                                  \
    MAP(name##_8, From, uint8_t, (uint8_t)x)                                                   \
    MAP(name##_16, From, uint16_t, (uint16_t)x)                                                \
    MAP(name##_32, From, uint32_t, (uint32_t)x)                                                \
    MAP(name##_64, From, uint64_t, (uint64_t)x)

TO_ANY(truth, uint8_t, (x != 0))
TO_ANY(i8, int8_t, x)
TO_ANY(i16, int16_t, x)
TO_ANY(i32, int32_t, x)
TO_ANY(i64, int64_t, x)
TO_ANY(u8, uint8_t, x)
TO_ANY(u16, uint16_t, x)
TO_ANY(u32, uint32_t, x)
TO_ANY(u64, uint64_t, x)
TO_INEXACT(f32, float, x)
TO_INEXACT(f64, double, x)
MAP(c64_c128, c64, c128, ((c128){x.re, x.im}))
MAP(c128_c64, c128, c64, ((c64){(float)x.re, (float)x.im}))

#define WHOLE(n) n##_8, n##_16, n##_32, n##_64
#define INEXACT(n) NULL, NULL, n##_f32, n##_f64, n##_c64, n##_c128
#define FROM_INTEGER(n) {n##_bool, WHOLE(n), WHOLE(n), INEXACT(n)}
#define FROM_FLOAT(n) {n##_bool, [9] = INEXACT(n)}

/* By the dtypes' numbers on the wire: from, and to. */
static const InnerLoop CONVERSIONS[15][15] = {
    FROM_INTEGER(truth),
    FROM_INTEGER(i8), FROM_INTEGER(i16), FROM_INTEGER(i32), FROM_INTEGER(i64),
    FROM_INTEGER(u8), FROM_INTEGER(u16), FROM_INTEGER(u32), FROM_INTEGER(u64),
    [11] = FROM_FLOAT(f32), FROM_FLOAT(f64),
    {[14] = c64_c128}, {[13] = c128_c64},
};
