/*
 * The scanner's inner loop, and its only code that depends on the processor. It needs no library,
 * so that its test can be built for another architecture.
 *
 * A byte is plain if it simply stands for itself in a JSON string. The others are stops: quotes,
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

static inline bool plain_run_is_stop(char byte)
{
    return (signed char)byte < ' ' || byte == '"' || byte == '\\';
}

/* The first stop in [at, end), or else `end`. */
static inline const char *plain_run_scalar(const char *at, const char *end)
{
    while (at < end && !plain_run_is_stop(*at))
        at++;
    return at;
}

/* plain_run_stops() has a bit for each of 16 bytes, which is set at a stop. */
#if defined(__SSE2__)
#include <emmintrin.h>

#define PLAIN_RUN_VECTOR "SSE2"

static inline uint64_t plain_run_stops(const char *at)
{
    __m128i bytes = _mm_loadu_si128((const __m128i *)at);
    __m128i quotes = _mm_cmpeq_epi8(bytes, _mm_set1_epi8('"'));
    __m128i backslashes = _mm_cmpeq_epi8(bytes, _mm_set1_epi8('\\'));
    __m128i others = _mm_cmplt_epi8(bytes, _mm_set1_epi8(' '));

    return (unsigned)_mm_movemask_epi8(_mm_or_si128(_mm_or_si128(quotes, backslashes), others));
}
#elif defined(__AARCH64EL__) && defined(__ARM_NEON)
#include <arm_neon.h>

#define PLAIN_RUN_VECTOR "NEON"

static inline uint64_t plain_run_stops(const char *at)
{
    int8x16_t bytes = vld1q_s8((const int8_t *)at);
    uint8x16_t quotes = vceqq_s8(bytes, vdupq_n_s8('"'));
    uint8x16_t backslashes = vceqq_s8(bytes, vdupq_n_s8('\\'));
    uint8x16_t others = vcltq_s8(bytes, vdupq_n_s8(' '));

    /* NEON has no move-mask, so each byte gets its own bit, and each half is added up. */
    uint8x16_t weights = vreinterpretq_u8_u64(vdupq_n_u64(0x8040201008040201));
    uint8x16_t bits = vandq_u8(vorrq_u8(vorrq_u8(quotes, backslashes), others), weights);
    return vaddv_u8(vget_low_u8(bits)) | (unsigned)vaddv_u8(vget_high_u8(bits)) << 8;
}
#else
static inline uint64_t plain_run_stops(const char *at)
{
    uint64_t stops = 0;

    for (unsigned i = 0; i < 16; i++)
        stops |= (uint64_t)plain_run_is_stop(at[i]) << i;
    return stops;
}
#endif

/* As plain_run_scalar(). */
static inline const char *plain_run_short(const char *at, const char *end)
{
    for (; end - at >= 16; at += 16) {
        uint64_t stops = plain_run_stops(at);

        if (stops)
            return at + (unsigned)__builtin_ctzll(stops);
    }
    return plain_run_scalar(at, end);
}

HOT uint64_t plain_run_64_stops(const char *at)
{
    return plain_run_stops(at) | plain_run_stops(at + 16) << 16 | plain_run_stops(at + 32) << 32 |
           plain_run_stops(at + 48) << 48;
}

/* Out of line, since a text needs it only at its end, and the scanner in a dozen places. */
__attribute__((noinline, pure, unused)) static uint64_t plain_run_last_stops(const char *end,
                                                                             ptrdiff_t left)
{
    char padded[64] = { 0 };

    if (left > 0)
        memcpy(padded, end - left, (size_t)left);
    return plain_run_64_stops(padded);
}

/* For the 64 bytes that start `left` bytes before the end. All from the end on are stops. */
HOT uint64_t plain_run_block(const char *end, ptrdiff_t left)
{
    return USUALLY(left >= 64) ? plain_run_64_stops(end - left) : plain_run_last_stops(end, left);
}

/*
 * The stops of a text, in order. Finding one does not wait for where the last one was, so the
 * processor works on several strings at once, and on the next block too.
 */
struct stops {
    const char *end;
    const char *block;
    uint64_t untaken; /* of this block */
    uint64_t next;
};

HOT struct stops stops_from(const char *at, const char *end)
{
    return (struct stops){ end, at, plain_run_block(end, end - at),
                           plain_run_block(end, end - at - 64) };
}

/* The last one is the end, after which none may be taken. */
HOT const char *stops_take(struct stops *stops)
{
    while (RARELY(!stops->untaken)) {
        stops->block += 64;
        stops->untaken = stops->next;
        stops->next = plain_run_block(stops->end, stops->end - stops->block - 64);
    }

    const char *stop = stops->block + (unsigned)__builtin_ctzll(stops->untaken);
    stops->untaken &= stops->untaken - 1;
    return stop;
}
