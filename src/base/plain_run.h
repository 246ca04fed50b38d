/*
 * The scanner's inner loop, and its only code that depends on the processor. It needs no library,
 * so that its test can be built for another architecture.
 *
 * A byte is plain if it simply stands for itself in a JSON string. The others are stops: quotes,
 * backslashes, control characters, and those above ASCII, which as signed bytes are also less
 * than a space.
 */
#pragma once

#include <stdint.h>

/* The first stop in [at, end), or else `end`. */
static inline const char *plain_run_scalar(const char *at, const char *end)
{
    while (at < end && (signed char)*at >= ' ' && *at != '"' && *at != '\\')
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
#endif

/* As plain_run_scalar(), for a text that is looked at once. */
static inline const char *plain_run_short(const char *at, const char *end)
{
#ifdef PLAIN_RUN_VECTOR
    for (; end - at >= 16; at += 16) {
        uint64_t stops = plain_run_stops(at);

        if (stops)
            return at + (unsigned)__builtin_ctzll(stops);
    }
#endif
    return plain_run_scalar(at, end);
}

/* The stops among 64 bytes of one text, which usually hold several strings. Start from `{ 0 }`. */
struct plain_window {
    const char *start;
    uint64_t stops;
};

/* As plain_run_scalar(). */
__attribute__((always_inline)) static inline const char *plain_run(struct plain_window *window,
                                                                   const char *at, const char *end)
{
#ifdef PLAIN_RUN_VECTOR
    uintptr_t offset = (uintptr_t)at - (uintptr_t)window->start;

    if (__builtin_expect(offset < 64 && window->stops >> offset, 1))
        return at + (unsigned)__builtin_ctzll(window->stops >> offset);

    /* The processor can load the window that follows this one before it has worked `at` out. */
    const char *block = at;
    uint64_t ahead = UINT64_MAX;
    if (__builtin_expect(offset < 128 && window->start, 1)) {
        block = window->start + 64;
        ahead <<= offset > 64 ? offset - 64 : 0;
    }
    for (; end - block >= 64; block += 64, ahead = UINT64_MAX) {
        uint64_t stops = plain_run_stops(block) | plain_run_stops(block + 16) << 16 |
                         plain_run_stops(block + 32) << 32 | plain_run_stops(block + 48) << 48;

        if (stops & ahead) {
            *window = (struct plain_window){ block, stops };
            return block + (unsigned)__builtin_ctzll(stops & ahead);
        }
    }
    at = block > at ? block : at;
#else
    (void)window;
#endif
    return plain_run_scalar(at, end);
}
