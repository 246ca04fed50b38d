#include "intake.h"

#include <kubefpga/base/text.h>

#include <sys/param.h>

enum {
    MAX_BODY_MIB = 7, /* an update holds two objects, and the API server takes 3 MiB for each */
    MAX_BODY_SIZE = MAX_BODY_MIB << 20,
    /* Large bodies may fill only half of the room, so they cannot keep ordinary ones out. */
    ORDINARY_BODY_SIZE = 256 << 10,
    ROOM_FOR_BODIES = 32 << 20,
    /* How long a request is safe from a large one, so that in a burst of those some finish. */
    LARGE_PATIENCE_MS = 1000,
};

static const char *header(struct MHD_Connection *connection, const char *name)
{
    const char *value = MHD_lookup_connection_value(connection, MHD_HEADER_KIND, name);

    return value ? value : "";
}

static bool is_json(const char *content_type)
{
    static const char json[] = "application/json";

    return strcspn(content_type, "; \t") == strlen(json) &&
           strncasecmp(content_type, json, strlen(json)) == 0;
}

static int refuse_size(struct error *err)
{
    return error_set_code(err, MHD_HTTP_CONTENT_TOO_LARGE, "the body is larger than %d MiB",
                          MAX_BODY_MIB);
}

static int refuse_crowding(struct error *err)
{
    return error_set_code(err, MHD_HTTP_SERVICE_UNAVAILABLE,
                          "too many large requests are under way; try again");
}

static bool hold(const struct intake *intake, size_t more)
{
    bool is_large = MAX(intake->body.length + more, intake->expected) > ORDINARY_BODY_SIZE;
    size_t room = is_large ? ROOM_FOR_BODIES / 2 : ROOM_FOR_BODIES;

    if (more > room ||
        !connection_make_room(intake->connection, room - more, is_large ? LARGE_PATIENCE_MS : 0))
        return false;
    connection_hold(intake->connection, more);
    return true;
}

int intake_begin(struct intake *intake, struct connection *connection, struct MHD_Connection *http,
                 const char *method, struct error *err)
{
    intake->connection = connection;
    if (!text_equal(method, MHD_HTTP_METHOD_POST))
        return error_set_code(err, MHD_HTTP_METHOD_NOT_ALLOWED, "the only method is POST");
    if (!is_json(header(http, MHD_HTTP_HEADER_CONTENT_TYPE)))
        return error_set_code(err, MHD_HTTP_UNSUPPORTED_MEDIA_TYPE,
                              "the Content-Type must be application/json");

    uint64_t length = strtoull(header(http, MHD_HTTP_HEADER_CONTENT_LENGTH), NULL, 10);
    if (length > MAX_BODY_SIZE)
        return refuse_size(err);
    intake->expected = (size_t)length;
    return 0;
}

static void drop_body(struct intake *intake, unsigned refusal)
{
    connection_let_go(intake->connection);
    buffer_release(&intake->body);
    intake->refusal = refusal;
}

void intake_add(struct intake *intake, const char *bytes, size_t length)
{
    if (intake->refusal)
        return;
    if (intake->body.length + length > MAX_BODY_SIZE) {
        drop_body(intake, MHD_HTTP_CONTENT_TOO_LARGE);
        return;
    }
    if (!hold(intake, length)) {
        drop_body(intake, MHD_HTTP_SERVICE_UNAVAILABLE);
        return;
    }
    /* Pages that are never written take no memory, so a false Content-Length costs nothing. */
    if (!intake->body.data)
        buffer_reserve(&intake->body, intake->expected);
    buffer_append(&intake->body, bytes, length);
}

int intake_end(const struct intake *intake, struct error *err)
{
    if (intake->refusal == MHD_HTTP_CONTENT_TOO_LARGE)
        return refuse_size(err);
    return intake->refusal ? refuse_crowding(err) : 0;
}

int intake_charge(struct intake *intake, size_t size, struct error *err)
{
    return hold(intake, size) ? 0 : refuse_crowding(err);
}

void intake_charge_answer(struct intake *intake, size_t size)
{
    /* It exists already, so it is counted even where no older request can give way. */
    connection_hold(intake->connection, size);
    connection_make_room(intake->connection, ROOM_FOR_BODIES, 0);
}

void intake_release(struct intake *intake)
{
    if (intake->connection)
        connection_let_go(intake->connection);
    buffer_release(&intake->body);
    *intake = (struct intake){ 0 };
}
