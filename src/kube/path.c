#include "path.h"

#include <curl/curl.h>
#include <string.h>

static void append_escaped(struct buffer *path, const char *text)
{
    char *escaped = curl_easy_escape(NULL, text, 0);

    if (!escaped)
        abort();
    buffer_append_text(path, escaped);
    curl_free(escaped);
}

static void append_segment(struct buffer *path, const char *prefix, const char *segment)
{
    if (!segment || !segment[0])
        return;
    buffer_append_text(path, prefix);
    append_escaped(path, segment);
}

void kube_path_append(struct buffer *path, const struct kube_target *target)
{
    const char *version = target->resource->api_version;

    buffer_printf(path, "/%s/%s", strchr(version, '/') ? "apis" : "api", version);
    append_segment(path, "/namespaces/", target->namespace);
    append_segment(path, "/", target->resource->plural);
    append_segment(path, "/", target->name);
    append_segment(path, "/", target->subresource);
    kube_path_add_parameter(path, "labelSelector", target->label_selector);
    kube_path_add_parameter(path, "fieldSelector", target->field_selector);
    kube_path_add_parameter(path, "dryRun", target->dry_run ? "All" : NULL);
}

void kube_path_add_parameter(struct buffer *path, const char *name, const char *value)
{
    if (!value || !value[0])
        return;
    buffer_printf(path, "%c%s=", strchr(buffer_text(path), '?') ? '&' : '?', name);
    append_escaped(path, value);
}
