/*
 * One line an event on standard error, as text or JSON. Thread-safe once configured.
 *
 *     log_info("loaded bitstream", LOG_TEXT("device", id), LOG_NUMBER("ms", elapsed));
 *
 * The message is a constant. What varies goes in fields, which are escaped, so that no
 * user's text can forge a line.
 */
#pragma once

#include <kubefpga/base/error.h>

enum log_level {
    LOG_LEVEL_DEBUG,
    LOG_LEVEL_INFO,
    LOG_LEVEL_WARNING,
    LOG_LEVEL_ERROR,
};

struct log_field {
    const char *key;
    const char *text;
    int64_t number;
    bool is_number;
};

#define LOG_TEXT(name, value) ((struct log_field){ .key = (name), .text = (value) })
#define LOG_NUMBER(name, value)                                                                    \
    ((struct log_field){ .key = (name), .number = (int64_t)(value), .is_number = true })
#define LOG_ERROR(err) LOG_TEXT("error", (err)->text)

/* level: debug, info, warning or error. format: text or json. NULL keeps the default. */
int log_configure(const char *level, const char *format, struct error *err);

bool log_enabled(enum log_level level);

/* `fields` ends with one whose key is NULL. */
void log_write(enum log_level level, const char *message, const struct log_field *fields);

#define LOG_AT(level, message, ...)                                                                \
    (log_enabled(level) ? log_write(level, message, (const struct log_field[]){ __VA_ARGS__ })     \
                        : (void)0)
#define log_debug(...) LOG_AT(LOG_LEVEL_DEBUG, __VA_ARGS__, { 0 })
#define log_info(...) LOG_AT(LOG_LEVEL_INFO, __VA_ARGS__, { 0 })
#define log_warning(...) LOG_AT(LOG_LEVEL_WARNING, __VA_ARGS__, { 0 })
#define log_error(...) LOG_AT(LOG_LEVEL_ERROR, __VA_ARGS__, { 0 })
