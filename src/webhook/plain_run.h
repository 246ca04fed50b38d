/*
 * The scanner's inner loop, and its only code that depends on the processor. It needs no library,
 * so that its test can be built for another architecture.
 *
 * Both functions return the first byte in [at, end) that does not simply stand for itself in a
 * JSON string (a quote, a backslash, a control character or one above ASCII), or else `end`.
 */
#pragma once

#include <stdint.h>

static inline const char *plain_run_scalar(const char *at, const char *end)
{
    while (at < end && (signed char)*at >= ' ' && *at != '"' && *at != '\\')
        at++;
    return at;
}

/* Compared as signed bytes, those above ASCII are less than a space, as control characters are. */
#if defined(__SSE2__)
#include <emmintrin.h>

#define PLAIN_RUN_VECTOR "SSE2"
#define PLAIN_RUN_MASK_BITS 1

static inline uint64_t plain_run_mask(const char *at)
{
    __m128i bytes = _mm_loadu_si128((const __m128i *)at);
    __m128i quotes = _mm_cmpeq_epi8(bytes, _mm_set1_epi8('"'));
    __m128i backslashes = _mm_cmpeq_epi8(bytes, _mm_set1_epi8('\\'));
    __m128i others = _mm_cmplt_epi8(bytes, _mm_set1_epi8(' '));

    return (unsigned)_mm_movemask_epi8(_mm_or_si128(_mm_or_si128(quotes, backslashes), others));
}
#elif defined(__ARM_NEON) && __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__
#include <arm_neon.h>

#define PLAIN_RUN_VECTOR "NEON"
#define PLAIN_RUN_MASK_BITS 4

static inline uint64_t plain_run_mask(const char *at)
{
    int8x16_t bytes = vld1q_s8((const int8_t *)at);
    uint8x16_t quotes = vceqq_s8(bytes, vdupq_n_s8('"'));
    uint8x16_t backslashes = vceqq_s8(bytes, vdupq_n_s8('\\'));
    uint8x16_t others = vcltq_s8(bytes, vdupq_n_s8(' '));
    uint8x16_t found = vorrq_u8(vorrq_u8(quotes, backslashes), others);

    /* NEON has no move-mask, but a narrowing shift leaves four bits of each byte. */
    return vget_lane_u64(vreinterpret_u64_u8(vshrn_n_u16(vreinterpretq_u16_u8(found), 4)), 0);
}
#endif

static inline const char *plain_run(const char *at, const char *end)
{
#ifdef PLAIN_RUN_VECTOR
    for (; end - at >= 16; at += 16) {
        uint64_t mask = plain_run_mask(at);

        if (mask)
            return at + (unsigned)__builtin_ctzll(mask) / PLAIN_RUN_MASK_BITS;
    }
#endif
    return plain_run_scalar(at, end);
}
