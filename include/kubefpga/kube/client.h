/*
 * Requests to the API server. Every function is thread-safe, and connections are reused.
 *
 *     struct kube_target pod = { &kube_pods, .namespace = "team", .name = "trainer" };
 *     json_auto_t *object = kube_get(client, &pod, NULL, &err);
 *
 * On failure err->code is the HTTP status, or 0 where no answer came, and the text has the
 * server's own message.
 */
#pragma once

#include <kubefpga/base/json.h>
#include <kubefpga/base/pick_field.h>
#include <kubefpga/base/stop.h>
#include <kubefpga/kube/config.h>

enum kube_status {
    KUBE_UNREADABLE = 1, /* not the server's: see kube_target */
    KUBE_UNAUTHORIZED = 401,
    KUBE_FORBIDDEN = 403,
    KUBE_NOT_FOUND = 404,
    KUBE_CONFLICT = 409, /* a stale resourceVersion, or a name that exists */
    KUBE_GONE = 410,
    KUBE_TOO_MANY_REQUESTS = 429,
    KUBE_SERVER_ERROR = 500,
    KUBE_BAD_GATEWAY = 502,
    KUBE_UNAVAILABLE = 503,
    KUBE_TIMEOUT = 504,
};

/* No answer came, or one from a proxy with no server behind it. Asking again burdens nobody. */
bool kube_is_outage(const struct error *err);

struct kube_resource {
    const char *api_version; /* "v1" or "group/version" */
    const char *plural;
};

extern const struct kube_resource kube_pods;
extern const struct kube_resource kube_nodes;
extern const struct kube_resource kube_secrets;
extern const struct kube_resource kube_leases;
extern const struct kube_resource kube_webhook_configurations;

/* One object or a collection. All but `resource` may be NULL; the client escapes them. */
struct kube_target {
    const struct kube_resource *resource;
    const char *namespace; /* NULL or "": cluster-scoped, or every namespace */
    const char *name;
    const char *subresource; /* such as "status" */
    const char *label_selector;
    const char *field_selector;
    bool metadata_only; /* objects come as PartialObjectMetadata */
    bool dry_run;       /* for writes */
    /*
     * A list may come from the server's cache, a moment behind. Else, with an older etcd, the
     * server reads every object of the kind from that to apply a selector.
     */
    bool may_lag;

    /*
     * Which fields of the server's objects to read: those of either static table, and always the
     * identity, which is metadata's name, namespace, uid and resourceVersion. With no table, all
     * but metadata.managedFields. Name them wherever other teams write the objects. Objects that
     * both tables name are merged; of a list, the second table's reading wins.
     */
    const struct pick_field *fields[2];

    /*
     * An object is unreadable if those fields hold more than PICK_MAX_VALUES or nest too deeply.
     * A single one is then an error. A list or a watch logs its name and treats it as absent; with
     * this set, it shows the identity alone. Set it where an absence would give something away.
     */
    bool keeps_unreadable;
};

/* Tables for `fields`. */
extern const struct pick_field kube_identity_fields[];
extern const struct pick_field kube_spec_and_status_fields[]; /* also kind, generation and times */
extern const struct pick_field kube_every_field[];            /* even managedFields */

/* Optional in every call. */
struct kube_limits {
    int64_t timeout_ms;      /* retries included; for a list, each page. 0: 30 s */
    const struct stop *stop; /* cancels the call; may be NULL */
};

struct kube_client;

/*
 * Contacts nobody. `config` must outlive the client. "kubefpga-<component>" is its User-Agent, and
 * the manager of the fields that it writes.
 */
struct kube_client *kube_client_new(const struct kube_config *config, const char *component,
                                    struct error *err);
void kube_client_free(struct kube_client *client);
DEFINE_CLEANUP(struct kube_client *, kube_client_free)

/*
 * Says that somebody waits for what the client's informers will hear. Those that are backing off
 * try again now, and during an outage every second or two, until each call is matched by
 * kube_client_relax(). Without it they take up to a minute, which spreads a fleet's return.
 */
void kube_client_hurry(struct kube_client *client);
void kube_client_relax(struct kube_client *client);

/* These return the server's object, which the caller owns, or NULL. They borrow their input. */
json_t *kube_get(struct kube_client *client, const struct kube_target *target,
                 const struct kube_limits *limits, struct error *err);

/* The name comes from the object; the target's counts only for a subresource. */
json_t *kube_create(struct kube_client *client, const struct kube_target *target,
                    const json_t *object, const struct kube_limits *limits, struct error *err);
json_t *kube_update(struct kube_client *client, const struct kube_target *target,
                    const json_t *object, const struct kube_limits *limits, struct error *err);

/* RFC 7386: null removes a key. A metadata.resourceVersion in the patch is a precondition. */
json_t *kube_merge_patch(struct kube_client *client, const struct kube_target *target,
                         const json_t *patch, const struct kube_limits *limits, struct error *err);

/*
 * Server-side apply of an object that has its apiVersion and kind. The client's component takes
 * the fields that it names from any other manager, and those that it applied before and now leaves
 * out are removed. Fields that came by any other kind of write stay. Unless the target is a
 * subresource, a missing object is created. A metadata.resourceVersion is a precondition.
 */
json_t *kube_apply(struct kube_client *client, const struct kube_target *target,
                   const json_t *object, const struct kube_limits *limits, struct error *err);

/* `options` is a DeleteOptions, as for preconditions, or NULL. */
int kube_delete(struct kube_client *client, const struct kube_target *target, const json_t *options,
                const struct kube_limits *limits, struct error *err);

/* Borrows the object. Returns 0 to go on, or -1 to end the list with its error. */
typedef int kube_object_visitor(json_t *object, void *context, struct error *err);

/* Visits a consistent, current list, which is fetched in pages and parsed an item at a time. */
int kube_list(struct kube_client *client, const struct kube_target *target,
              kube_object_visitor *visit, void *context, const struct kube_limits *limits,
              struct error *err);

/* How many objects are left, where the server does not say; with a selector it never does. */
#define KUBE_UNCOUNTED INT64_MAX

/* Visits no more than the first `limit` of that list. Returns how many are left, or -1. */
int64_t kube_list_first(struct kube_client *client, const struct kube_target *target,
                        unsigned limit, kube_object_visitor *visit, void *context,
                        struct error *err);

/* The APIResourceList of "group/version", as from kube_get(). Every authenticated user may ask. */
json_t *kube_discover(struct kube_client *client, const char *api_version,
                      const struct kube_limits *limits, struct error *err);

/* Both `list` and `subresource` may be NULL. */
bool kube_discovery_has(const json_t *list, const char *plural, const char *subresource);
