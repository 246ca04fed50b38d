/* Small operations on strings and their encodings. */
#pragma once

#include <kubefpga/base/buffer.h>

#include <string.h>

/* NULL equals only NULL. */
bool text_equal(const char *a, const char *b);
bool text_starts_with(const char *text, const char *prefix);
bool text_ends_with(const char *text, const char *suffix);

/* `pattern` is an extended regular expression of ours, so a bad one aborts. */
bool text_matches(const char *text, const char *pattern);

bool text_is_among(const char *text, const char *const *choices, size_t count);
#define TEXT_IS_AMONG(text, array) text_is_among((text), (array), ARRAY_SIZE(array))
#define TEXT_IS_ONE_OF(text, ...) TEXT_IS_AMONG((text), ((const char *const[]){ __VA_ARGS__ }))

/* Copies, cutting at a character boundary if it must; NULL copies as "". False if it cut. */
bool text_copy(char *to, size_t size, const char *from);
#define TEXT_COPY(array, from) text_copy((array), sizeof(array), (from))

/* Past the byte order mark with which Windows may begin a file in UTF-8. */
const char *text_skip_mark(const char *text);

/* Removes white space from both ends, in place. */
void text_trim(char *text);

/* The length of the valid UTF-8 character at `text`, or 0 if there is none. */
size_t text_utf8_char_length(const char *text, size_t available);

/* Writes 2 * length lower-case digits and a NUL. */
void text_hex_encode(const void *bytes, size_t length, char *hex);

/* As text_hex_encode(), of the first `bytes` (at most 32) of the text's SHA-256. */
void text_digest(const char *text, size_t bytes, char *hex);

/* Standard, padded base64. Decoding skips white space, and is false for other bad input. */
void text_base64_encode(const void *bytes, size_t length, struct buffer *out);
bool text_base64_decode(const char *text, struct buffer *out);
