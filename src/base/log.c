#include <kubefpga/base/log.h>

#include <kubefpga/base/clock.h>
#include <kubefpga/base/file.h>
#include <kubefpga/base/text.h>

#include <inttypes.h>
#include <unistd.h>

static const char *const level_names[] = {
    [LOG_LEVEL_DEBUG] = "debug",
    [LOG_LEVEL_INFO] = "info",
    [LOG_LEVEL_WARNING] = "warning",
    [LOG_LEVEL_ERROR] = "error",
};

static enum log_level threshold = LOG_LEVEL_INFO;
static bool as_json;

static int set_threshold(const char *name, struct error *err)
{
    for (size_t level = 0; level < ARRAY_SIZE(level_names); level++) {
        if (text_equal(name, level_names[level])) {
            threshold = (enum log_level)level;
            return 0;
        }
    }
    return error_set(err, "unknown log level \"%s\": use debug, info, warning or error", name);
}

int log_configure(const char *level, const char *format, struct error *err)
{
    if (format && !text_equal(format, "text") && !text_equal(format, "json"))
        return error_set(err, "unknown log format \"%s\": use text or json", format);
    as_json = text_equal(format, "json");
    return level ? set_threshold(level, err) : 0;
}

bool log_enabled(enum log_level level)
{
    return level >= threshold;
}

static bool needs_quotes(const char *text)
{
    for (const unsigned char *byte = (const unsigned char *)text; *byte; byte++) {
        if (*byte <= ' ' || *byte > '~' || strchr("\"\\=", *byte))
            return true;
    }
    return text[0] == '\0';
}

static void append_field(struct buffer *line, const struct log_field *field)
{
    const char *text = field->text ? field->text : "";

    buffer_printf(line, as_json ? ",\"%s\":" : " %s=", field->key);
    if (field->is_number)
        buffer_printf(line, "%" PRId64, field->number);
    else if (as_json || needs_quotes(text))
        buffer_append_json_string(line, text, strlen(text));
    else
        buffer_append_text(line, text);
}

void log_write(enum log_level level, const char *message, const struct log_field *fields)
{
    static pthread_mutex_t output_lock = PTHREAD_MUTEX_INITIALIZER;
    AUTO_BUFFER struct buffer line = { 0 };
    struct timestamp now = clock_format_micros(clock_wall_us());

    if (as_json) {
        buffer_printf(&line, "{\"time\":\"%s\",\"level\":\"%s\"", now.text, level_names[level]);
        append_field(&line, &LOG_TEXT("msg", message));
    } else {
        buffer_printf(&line, "%s %-7s %s", now.text, level_names[level], message);
    }
    for (const struct log_field *field = fields; field->key; field++)
        append_field(&line, field);
    buffer_append_text(&line, as_json ? "}\n" : "\n");

    /* A pipe keeps only short writes whole. */
    LOCK_SCOPE(&output_lock);
    file_write_all(STDERR_FILENO, line.data, line.length);
}
