/* Taking in a request: what it must be like, and how much memory its body may have. */
#pragma once

#include <kubefpga/base/buffer.h>
#include <kubefpga/base/connections.h>
#include <kubefpga/base/error.h>

#include <microhttpd.h>

/* Start from `{ 0 }`. In every error here, the code is the HTTP status to refuse with. */
struct intake {
    struct connection *connection; /* which its memory is counted against */
    struct buffer body;
    size_t expected; /* by Content-Length, or 0 */
    unsigned refusal;
};

/* Checks all that can be known before the body. */
int intake_begin(struct intake *intake, struct connection *connection, struct MHD_Connection *http,
                 const char *method, struct error *err);

/* Past a limit it drops the body, since no answer can be sent until that has ended. */
void intake_add(struct intake *intake, const char *bytes, size_t length);

/* Fails if the body was dropped. */
int intake_end(const struct intake *intake, struct error *err);

/* Counts other memory of the request as if it were body, until the release. Fails without room. */
int intake_charge(struct intake *intake, size_t size, struct error *err);

/* The same for the answer, which stays for as long as the client does not read it. */
void intake_charge_answer(struct intake *intake, size_t size);

void intake_release(struct intake *intake);
