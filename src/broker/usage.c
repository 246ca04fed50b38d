/*
 * A scrape shows only what has been saved. So the next agent goes on from no less, where a counter
 * that fell back a little would pass for one that began again, and be charged twice.
 */
#include <kubefpga/broker/usage.h>

#include "ledger.h"
#include "state_file.h"

#include <kubefpga/base/clock.h>
#include <kubefpga/base/health.h>
#include <kubefpga/base/metrics.h>
#include <kubefpga/base/text.h>
#include <kubefpga/kube/gate.h>

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789-."

struct usage {
    const struct node *node;
    char *scraper;
    struct kube_gate *gate;
    struct health_server *server;
    struct state_file *file;
    struct stop *stop;
    pthread_t thread;

    pthread_mutex_t lock;
    json_t *saved; /* only the thread replaces it */
};

static struct metric holder = {
    .name = "kubefpga_device_holder",
    .help = "Always 1; the pod that holds the port. Only on the usage port.",
    .type = METRIC_GAUGE,
    .labels = { "device", "namespace", "pod", "function" },
    .confidential = true,
};
static struct metric held_seconds = {
    .name = "kubefpga_device_held_seconds_total",
    .help = "For how long pods have held ports since the node booted. Only on the usage port.",
    .type = METRIC_COUNTER,
    .labels = { "namespace", "function" },
    .confidential = true,
};

bool usage_scraper_is_valid(const char *scraper)
{
    const char *slash = scraper + strspn(scraper, NAME_CHARACTERS);

    return slash > scraper && slash[0] == '/' && slash[1] &&
           !slash[1 + strspn(slash + 1, NAME_CHARACTERS)];
}

static void count(struct usage *usage)
{
    AUTO_PORT_TABLE struct port_table table = broker_copy_table(usage->node->broker);

    /* Until then the table has the last agent's holders, which may have ended long ago. */
    if (!table.holders_known)
        return;

    json_t *ledger = ledger_advance(usage->saved, &table, clock_monotonic_ms());
    state_file_write(usage->file, ledger);

    LOCK_SCOPE(&usage->lock);
    json_decref(usage->saved);
    usage->saved = ledger;
}

static void *keep_counting(void *context)
{
    struct usage *usage = context;

    while (!stop_wait(usage->stop, LEDGER_INTERVAL_MS))
        count(usage);
    return NULL;
}

static void render(struct usage *usage, struct buffer *body)
{
    const json_t *entry;
    const char *key;

    LOCK_SCOPE(&usage->lock);
    metric_reset(&holder);
    metric_reset(&held_seconds);
    json_object_foreach (JSON_AT(usage->saved, "holds"), key, entry)
        series_set(METRIC_SERIES(&holder, key, JSON_TEXT_AT(entry, "namespace"),
                                 JSON_TEXT_AT(entry, "pod"), JSON_TEXT_AT(entry, "function")),
                   1);
    json_object_foreach (JSON_AT(usage->saved, "totals"), key, entry)
        series_set(METRIC_SERIES(&held_seconds, JSON_TEXT_AT(entry, "namespace"),
                                 JSON_TEXT_AT(entry, "function")),
                   json_number_value(JSON_AT(entry, "seconds")));
    metrics_render_confidential(body);
}

static unsigned answer(void *context, const struct health_request *request, struct buffer *body)
{
    struct usage *usage = context;
    struct error refusal = { 0 };

    if (!text_equal(request->path, "/metrics")) {
        buffer_append_text(body, "the one path is /metrics\n");
        return KUBE_NOT_FOUND;
    }
    if (kube_gate_check(usage->gate, request->authorization, request->address, &refusal) < 0) {
        buffer_printf(body, "%s\n", refusal.text);
        return (unsigned)refusal.code;
    }
    render(usage, body);
    return HEALTH_OK;
}

struct usage *usage_start(const struct node *node, const struct usage_options *options,
                          struct error *err)
{
    AUTO_FREE char *directory = xasprintf("%s/usage", node->options.state_directory);
    struct state_file *file = state_file_open(directory, node->stop, err);

    if (!file)
        return NULL;

    char *scraper = xasprintf("system:serviceaccount:%s", options->scraper);
    *strchrnul(scraper, '/') = ':';

    AUTO(usage_stop) struct usage *usage = xmalloc(sizeof *usage);
    *usage = (struct usage){
        .node = node,
        .scraper = scraper,
        .gate = kube_gate_new(node->client, (struct kube_gate_rule){ scraper, USAGE_AUDIENCE },
                              node->stop),
        .file = file,
        .stop = stop_new(),
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .saved = state_file_read(file),
    };
    usage->thread = xthread_start("usage", keep_counting, usage);
    usage->server = health_server_start_route("usage", options->listen, answer, usage, err);
    return usage->server ? STEAL(usage) : NULL;
}

void usage_stop(struct usage *usage)
{
    if (!usage)
        return;
    health_server_stop(usage->server);
    stop_trigger(usage->stop);
    pthread_join(usage->thread, NULL);
    stop_free(usage->stop);
    state_file_close(usage->file);
    kube_gate_free(usage->gate);
    json_decref(usage->saved);
    free(usage->scraper);
    free(usage);
}
