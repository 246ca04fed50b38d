#include <kubefpga/base/text.h>

#include <ctype.h>
#include <limits.h>
#include <openssl/evp.h>
#include <pthread.h>
#include <regex.h>

DEFINE_CLEANUP(EVP_ENCODE_CTX *, EVP_ENCODE_CTX_free)

bool text_equal(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) == 0 : a == b;
}

bool text_starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool text_ends_with(const char *text, const char *suffix)
{
    size_t length = strlen(text);
    size_t suffix_length = strlen(suffix);

    return length >= suffix_length && strcmp(text + length - suffix_length, suffix) == 0;
}

bool text_matches(const char *text, const char *pattern)
{
    regex_t compiled;

    if (regcomp(&compiled, pattern, REG_EXTENDED | REG_NOSUB) != 0)
        abort();

    bool found = regexec(&compiled, text, 0, NULL, 0) == 0;

    regfree(&compiled);
    return found;
}

bool text_is_among(const char *text, const char *const *choices, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (text_equal(text, choices[i]))
            return true;
    }
    return false;
}

static bool is_continuation(char byte)
{
    return ((unsigned char)byte & 0xc0) == 0x80;
}

bool text_copy(char *to, size_t size, const char *from)
{
    size_t length = from ? strnlen(from, size) : 0;
    bool fits = length < size;

    if (from && !fits) {
        length = size - 1;
        while (length > 0 && is_continuation(from[length]))
            length--;
    }
    if (length > 0)
        memmove(to, from, length);
    to[length] = '\0';
    return fits;
}

const char *text_skip_mark(const char *text)
{
    static const char mark[] = "\xef\xbb\xbf";

    return text_starts_with(text, mark) ? text + strlen(mark) : text;
}

void text_trim(char *text)
{
    size_t start = 0;
    size_t end = strlen(text);

    while (start < end && isspace((unsigned char)text[start]))
        start++;
    while (end > start && isspace((unsigned char)text[end - 1]))
        end--;
    memmove(text, text + start, end - start);
    text[end - start] = '\0';
}

size_t text_utf8_char_length(const char *text, size_t available)
{
    /* Below these, a shorter encoding exists and is the only valid one. */
    static const uint32_t least_code_point[] = { [2] = 0x80, [3] = 0x800, [4] = 0x10000 };

    if (available == 0)
        return 0;
    unsigned char lead = (unsigned char)text[0];
    if (lead < 0x80)
        return 1;

    size_t length = 2 + (lead >= 0xe0) + (lead >= 0xf0);
    if (lead < 0xc0 || lead >= 0xf8 || length > available)
        return 0;

    uint32_t code_point = lead & (0x7f >> length);
    for (size_t i = 1; i < length; i++) {
        if (!is_continuation(text[i]))
            return 0;
        code_point = code_point << 6 | (text[i] & 0x3f);
    }
    bool is_surrogate = code_point >= 0xd800 && code_point <= 0xdfff;
    if (code_point < least_code_point[length] || code_point > 0x10ffff || is_surrogate)
        return 0;
    return length;
}

void text_hex_encode(const void *bytes, size_t length, char *hex)
{
    static const char digits[] = "0123456789abcdef";
    const unsigned char *input = bytes;

    for (size_t i = 0; i < length; i++) {
        hex[2 * i] = digits[input[i] >> 4];
        hex[2 * i + 1] = digits[input[i] & 0xf];
    }
    hex[2 * length] = '\0';
}

static const EVP_MD *sha256;

static void fetch_sha256(void)
{
    sha256 = EVP_MD_fetch(NULL, "SHA256", NULL);
}

void text_digest(const char *text, size_t bytes, char *hex)
{
    /* SHA256() looks the algorithm up each time, which takes longer than a short text does. */
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    unsigned char hash[EVP_MAX_MD_SIZE];

    pthread_once(&once, fetch_sha256);
    if (!EVP_Digest(text, strlen(text), hash, NULL, sha256, NULL))
        abort();
    text_hex_encode(hash, bytes, hex);
}

void text_base64_encode(const void *bytes, size_t length, struct buffer *out)
{
    unsigned char *end = (unsigned char *)buffer_reserve(out, (length + 2) / 3 * 4);

    out->length += (size_t)EVP_EncodeBlock(end, bytes, (int)length);
}

bool text_base64_decode(const char *text, struct buffer *out)
{
    size_t length = strlen(text);
    AUTO(EVP_ENCODE_CTX_free) EVP_ENCODE_CTX *context = EVP_ENCODE_CTX_new();

    /* OpenSSL takes '-' for the start of a PEM footer, and would drop the rest in silence. */
    if (!context || length > INT_MAX || strchr(text, '-'))
        return false;

    unsigned char *end = (unsigned char *)buffer_reserve(out, length);
    int body = 0;
    int tail = 0;
    EVP_DecodeInit(context);
    bool valid =
        EVP_DecodeUpdate(context, end, &body, (const unsigned char *)text, (int)length) >= 0 &&
        EVP_DecodeFinal(context, end + body, &tail) >= 0;
    if (valid)
        out->length += (size_t)body + (size_t)tail;
    out->data[out->length] = '\0';
    return valid;
}
