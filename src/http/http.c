/* Redirects are followed here and not by libcurl, so that each server gets its own credentials. */
#include "pauses.h"
#include "transfer.h"

#include <kubefpga/base/clock.h>
#include <kubefpga/base/text.h>

#include <poll.h>
#include <sys/param.h>

enum {
    MAX_REDIRECTS = 10,
    MAX_WAITS = 5,
    /* So that a server's mistake or wrong clock does not shut it out until we restart. */
    LONGEST_PAUSE_S = 60 * 60,
};

void http_answer_release(struct http_answer *answer)
{
    buffer_release(&answer->body);
    buffer_release(&answer->challenges);
    buffer_release(&answer->links);
    *answer = (struct http_answer){ 0 };
}

static int explain_status(const struct hop *hop, long status, struct error *err)
{
    const char *hint = "";

    if (status == HTTP_UNAUTHORIZED || status == HTTP_FORBIDDEN)
        hint = hop->authorization ? " to our credentials"
                                  : ", and the agent has no credentials for it";
    if (status == HTTP_TOO_MANY_REQUESTS)
        hint = " (too many requests)";
    return error_set_code(err, DOWNLOAD_FAILED, "the server answered HTTP %ld%s", status, hint);
}

/* Asks again, and for less, where the server cannot encode or resume. */
static int negotiate(struct transfer *transfer, struct error *err)
{
    struct transfer next = *transfer;

    for (;;) {
        http_answer_release(next.answer);
        *transfer = next;

        int result = transfer_run(transfer, err);

        if (transfer->range_refused) {
            if (http_file_clear(next.request->file, err) < 0)
                return -1;
        } else if (transfer->try_verbatim && !next.verbatim) {
            next.verbatim = true;
        } else {
            return result;
        }
    }
}

/* On success the body has come, or else `redirect` is set, which the caller frees. */
static int visit(struct http_client *client, struct transfer *transfer, struct error *err)
{
    const struct hop *hop = transfer->hop;
    struct http_answer *answer = transfer->answer;
    struct pause pause = pause_find(hop->origin, clock_monotonic_ms());

    if (pause.left_ms > 0) {
        http_answer_release(answer);
        answer->status = pause.status;
        client->retry_after_ms = pause.left_ms;
        return explain_status(hop, pause.status, err);
    }
    if (negotiate(transfer, err) < 0)
        return -1;
    if (answer->status == HTTP_OK || (transfer->redirect && !transfer->request->form))
        return 0;
    if (transfer->retry_after_s > 0 &&
        (answer->status == HTTP_TOO_MANY_REQUESTS || answer->status == HTTP_UNAVAILABLE)) {
        client->retry_after_ms = MIN(transfer->retry_after_s, LONGEST_PAUSE_S) * 1000;
        pause_begin(hop->origin, (struct pause){ answer->status, client->retry_after_ms },
                    clock_monotonic_ms());
    }
    return explain_status(hop, answer->status, err);
}

static int follow(struct http_client *client, const struct http_request *request,
                  struct http_answer *answer, struct error *err)
{
    AUTO_HOP struct hop hop = { 0 };
    AUTO_FREE char *url = xstrdup(request->url);
    AUTO_FREE char *first_origin = NULL;
    bool has_left = false;

    client->retry_after_ms = 0;
    for (int redirects = 0; redirects <= MAX_REDIRECTS; redirects++) {
        const char *how = redirects > 0 ? "redirected download" : "download";
        struct transfer transfer = { client, request, &hop, .answer = answer };

        if (hop_advance(&hop, url, client->credentials_directory, err) < 0) {
            http_answer_release(answer);
            err->code = DOWNLOAD_FAILED;
            return error_wrap(err, "%s", how);
        }
        if (redirects == 0 && request->authorization)
            hop_authorize(&hop, request->authorization);
        first_origin = first_origin ?: xstrdup(hop.origin);
        has_left |= !text_equal(hop.origin, first_origin);

        int result = visit(client, &transfer, err);

        answer->from_elsewhere = has_left;
        free(url);
        url = transfer.redirect;
        if (result < 0)
            return error_wrap(err, "%s from %s", how, hop.origin);
        if (!url)
            return 0;
    }
    return error_set_code(err, DOWNLOAD_FAILED, "download from %s: more than %d redirects",
                          hop.origin, MAX_REDIRECTS);
}

static void wait_as_asked(const struct http_client *client)
{
    if (client->waiting)
        client->waiting(client->context, client->retry_after_ms);
    poll(NULL, 0, (int)client->retry_after_ms + 1);
}

int http_fetch(struct http_client *client, const struct http_request *request,
               struct http_answer *answer, struct error *err)
{
    int64_t furthest = http_file_size(request->file);
    int waits = 0;

    /* Each time from the first URL, since one that it redirects to may have expired. */
    while (follow(client, request, answer, err) < 0) {
        bool broke_off = err->code == DOWNLOAD_FAILED || err->code == DOWNLOAD_STALLED;
        int64_t wait_ms = client->retry_after_ms;

        if (broke_off && http_file_size(request->file) >= furthest + TRANSFER_PROGRESS_BYTES)
            furthest = http_file_size(request->file);
        else if (wait_ms > 0 && wait_ms <= client->patience_ms && waits++ < MAX_WAITS)
            wait_as_asked(client);
        else
            return -1;
    }
    return 0;
}
