/*
 * The scanner's inner loop, and its only code that depends on the processor. It needs no library,
 * so that its test can be built for another architecture.
 *
 * A byte is plain if it simply stands for itself in a JSON string. The others are quotes,
 * backslashes, control characters, and those above ASCII, which as signed bytes are also less
 * than a space.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* Calls and jumps would cost more than the work: most strings in a pod are a few bytes long. */
#define HOT static inline __attribute__((always_inline))
#define USUALLY(condition) __builtin_expect(!!(condition), 1)
#define RARELY(condition) __builtin_expect(!!(condition), 0)

/* Operators work on each of the 16 bytes, and a comparison sets it to -1 or 0. */
typedef signed char bytes16 __attribute__((vector_size(16)));

HOT bytes16 bytes16_at(const char *at)
{
    bytes16 bytes;

    memcpy(&bytes, at, sizeof bytes);
    return bytes;
}

/* bytes16_bits() has a bit for each byte of a comparison. */
#if defined(__SSE2__)
#include <emmintrin.h>

#define PLAIN_RUN_VECTOR "SSE2"

HOT uint64_t bytes16_bits(bytes16 truths)
{
    return (unsigned)_mm_movemask_epi8((__m128i)truths);
}
#elif defined(__AARCH64EL__) && defined(__ARM_NEON)
#include <arm_neon.h>

#define PLAIN_RUN_VECTOR "NEON"

/* NEON has no move-mask, so each byte gets its own bit, and each half is added up. */
HOT uint64_t bytes16_bits(bytes16 truths)
{
    uint8x16_t weights = vreinterpretq_u8_u64(vdupq_n_u64(0x8040201008040201));
    uint8x16_t bits = vandq_u8((uint8x16_t)truths, weights);

    return vaddv_u8(vget_low_u8(bits)) | (unsigned)vaddv_u8(vget_high_u8(bits)) << 8;
}
#else
HOT uint64_t bytes16_bits(bytes16 truths)
{
    uint64_t bits = 0;

    for (unsigned i = 0; i < 16; i++)
        bits |= (uint64_t)(truths[i] != 0) << i;
    return bits;
}
#endif

HOT uint64_t plain_run_others(const char *at)
{
    bytes16 bytes = bytes16_at(at);

    return bytes16_bits((bytes < ' ') | (bytes == '"') | (bytes == '\\'));
}

/* The first byte in [at, end) that is not plain, or else `end`. */
static inline const char *plain_run_end(const char *at, const char *end)
{
    if (end - at < 16) {
        while (at < end && (signed char)*at >= ' ' && *at != '"' && *at != '\\')
            at++;
        return at;
    }
    for (const char *last = end - 16;; at = at + 16 < last ? at + 16 : last) {
        uint64_t others = plain_run_others(at);

        if (others)
            return at + __builtin_ctzll(others);
        if (at == last)
            return end;
    }
}

/*
 * A stop is a byte at which a string may end or go wrong: a quote with no backslash before it, any
 * other byte with one, a control character, or one above ASCII. So \", which managedFields is full
 * of, costs nothing.
 *
 * This has a bit for each of the 16 bytes after `before`, which is clear at a stop.
 */
HOT uint64_t stops_clear_after(const char *before)
{
    bytes16 bytes = bytes16_at(before + 1);

    return bytes16_bits((bytes >= ' ') & ~((bytes == '"') ^ (bytes16_at(before) == '\\')));
}

HOT uint64_t stops_in_block_after(const char *before)
{
    return ~(stops_clear_after(before) | stops_clear_after(before + 16) << 16 |
             stops_clear_after(before + 32) << 32 | stops_clear_after(before + 48) << 48);
}

/*
 * For the 64 bytes after the one that is `left` bytes before the end. All from the end on are
 * stops. It is out of line, since the scanner has a dozen places that seldom need it.
 */
__attribute__((noinline, pure, unused)) static uint64_t stops_near(const char *end, ptrdiff_t left)
{
    char padded[1 + 64] = { 0 };

    if (left > 64)
        return stops_in_block_after(end - left);
    if (left > 0)
        memcpy(padded, end - left, (size_t)left);
    return stops_in_block_after(padded);
}

/*
 * The stops of a text, in order. Finding one does not wait for where the last one was, so the
 * processor works on several strings at once, and on the next block of 64 bytes too.
 */
struct stops {
    const char *end;
    const char *block;
    uint64_t untaken; /* of this block */
    uint64_t next;
};

/* The byte before `at` is taken to be no backslash. */
HOT struct stops stops_from(const char *at, const char *end)
{
    bool is_stop = at == end || *at == '"' || (signed char)*at < ' ';

    return (struct stops){ end, at, is_stop | stops_near(end, end - at) << 1,
                           stops_near(end, end - at - 63) };
}

/* The last one is the end, after which none may be taken. */
HOT const char *stops_take(struct stops *stops)
{
    while (RARELY(!stops->untaken)) {
        stops->block += 64;
        stops->untaken = stops->next;
        __builtin_prefetch(stops->block + 1024); /* a long body has left the cache as it came in */

        ptrdiff_t left = stops->end - stops->block - 63;
        stops->next = USUALLY(left > 64) ? stops_in_block_after(stops->block + 63)
                                         : stops_near(stops->end, left);
    }

    const char *stop = stops->block + (unsigned)__builtin_ctzll(stops->untaken);
    stops->untaken &= stops->untaken - 1;
    return stop;
}
