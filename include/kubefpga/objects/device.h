/* The one reading of an FpgaDevice. crds/fpgadevices.yaml has the meanings. Pure. */
#pragma once

#include <kubefpga/base/json.h>
#include <kubefpga/kube/client.h>
#include <kubefpga/objects/mode.h>
#include <kubefpga/objects/reason.h>
#include <kubefpga/objects/trial.h>

#define DEVICE_API_VERSION "kubefpga.io/v1alpha1"

/* An administrator's word that ends the reservation whose status.reservedAt is its value. */
#define ANNOTATION_RELEASE "kubefpga.io/release"

/* While an FpgaDevice has it, the chart's policy lets no further pod into the port's claim. */
#define LABEL_CLOSED "kubefpga.io/closed"

/* Of the false Offered condition, once the agent lets no new pod or load onto the card. */
#define DEVICE_REASON_CORDONED "Cordoned"

/* Of a false Offered condition: no pod can have the port by the front end that it belongs to. */
#define DEVICE_REASON_KUBELET_UNAWARE "KubeletUnaware"
#define DEVICE_REASON_CDI_OFF "CdiOff"

/* Begins the message of a false Offered condition. */
#define DEVICE_AMDS_PLUGIN "AMD's FPGA device plugin"

/* Of a false Healthy condition: the agent no longer resets the card. */
#define DEVICE_REASON_GIVEN_UP "ResetsExhausted"

extern const struct kube_resource kube_fpga_devices;

enum {
    DEVICE_MAX_PER_CLAIM = 64,
    DEVICE_MAX_DIGESTS = 16, /* in one list */
    /* A node whose agent dies in the middle of a move loses its taint after this long. */
    DEVICE_FENCE_LIFETIME_MS = 120000,
};

/* From best to worst. serving.h has what follows from each. */
enum device_state {
    DEVICE_OFFERED,
    DEVICE_MOVING,    /* to another resource name, which takes seconds */
    DEVICE_UNOFFERED, /* it works, but cannot take the name that it should have */
    DEVICE_WITHHELD,  /* for another plugin's pods, or for want of an IOMMU or of CDI */
    DEVICE_CORDONED,  /* by its own spec, or that of another port of its card */
    DEVICE_UNHEALTHY,
    DEVICE_MISSING,
    DEVICE_NODE_DOWN, /* whatever its agent said last */
};

struct device_build {
    const char *store_id;
    const char *payload_sha256;
    const char *sha256; /* of the whole file */
    const char *name;   /* of the Bitstream that declared it */
};

/* What few devices have at one time. */
struct device_rarities {
    /* Of the spec. */
    struct {
        const char *id;
        const char *afu_id;
        const char *bitstream;
        const char *sha256;
        const char *rejected_digests;
    } trial;
    struct {
        const char *request;
        const char *expires_at;
    } fence;

    /* Of the status. */
    struct {
        const char *id;
        const char *afu_id;
        const char *sha256;
        const char *message;
        enum trial_state state;
    } trial_report;
    struct {
        const char *afu_id;
        const char *sha256;
    } wants_trial;
    struct device_build failed_bitstream;
};

/*
 * Caches hold thousands, so all texts but the first three are shared texts. One that the object
 * does not have is "".
 */
struct device {
    const char *name;
    const char *uid;
    const char *resource_version;
    const char *release; /* ANNOTATION_RELEASE */
    bool closed;         /* LABEL_CLOSED */
    const struct device_rarities *rare;

    /* The spec. */
    const char *node;
    bool cordoned;
    struct {
        const char *name;
        const char *interface_id;
        const char *afu_id;
        const char *bitstream;        /* that it must be loaded from */
        const char *rejected_digests; /* joined by commas */
    } function;
    struct {
        const char *uid;
        const char *container;
    } grant;
    struct {
        const char *uid;
        const char *container;
        const char *claimed_at;
        const char *reason;
    } refusal;
    struct {
        const char *name;
        const char *afu_id;
        const char *bitstream; /* as in `function` */
        const char *rejected_digests;
        const char *proven_digests;
    } pool;

    /* The status. */
    const char *id;
    const char *pci_address;
    const char *card_id;
    const char *interface_id;
    const char *shell; /* as a struct shell has it */
    const char *afu_id;
    const char *offered_function; /* the AFU ID in its resource name, in a mode that has one */
    enum node_mode node_mode;
    enum device_state reported_state; /* see device_state() */
    enum reason unprepared;           /* of a false Prepared condition */
    bool prepared;
    bool held;
    bool failure_blames_file;
    const char *unprepared_because;
    const char *failed_holder_because; /* of a false Intact condition */
    const char *unhealthy_since;
    struct {
        const char *namespace;
        const char *pod;
        const char *uid;
    } holder;
    const char *move_requested_at;
    const char *stored_functions; /* joined by commas */
    bool store_is_known;
    const char *last_namespace;
    const char *memory_used_by;
    const char *reserved_for;
    const char *reserved_at; /* "" where the reservation ends with the card's pods */
    int64_t program_count;
    struct device_build bitstream;
    struct bitstream_reports *bitstreams;
    struct {
        const char *namespace;
        const char *pod;
        const char *uid;
        const char *container;
        const char *devices; /* their IDs, joined by commas */
        const char *claimed_at;
        struct {
            const char *name;
            const char *uid;
        } resource_claim; /* in mode dra, where `container` is "" */
    } claim;
};

struct device *device_from_json(const json_t *object);
void device_free(struct device *device);
DEFINE_CLEANUP(struct device *, device_free)

enum device_difference {
    DEVICE_SAME,           /* in all but resource_version, as after a new temperature */
    DEVICE_DIFFERS_IN_USE, /* only in what changes as pods come, have it loaded, and go */
    DEVICE_DIFFERS,
};

/* Of two that device_from_json() has made. */
enum device_difference device_compare(const struct device *a, const struct device *b);

/* What only people are shown, and so no cache keeps. It borrows from the object. */
struct device_details {
    const json_t *status;
    const char *trouble; /* why it is unhealthy, or else not offered; or NULL */
    bool offered;
    bool emulated;
};

struct device_details device_details_from_json(const json_t *object);

/* "<node>-<ID with - for :>", shortened with a hash where it would be too long. Caller frees. */
char *device_object_name(const char *node, const char *id);

/* The AFU ID or AOCX hash by which a mapping or a pool names what the port holds. */
const char *device_function(const struct device *device);

/* Whether it holds spec.function, or another build of that one's Bitstream, whatever its ID. */
bool device_holds_granted(const struct device *device);

/* Whether that ID names no function. */
bool device_function_is_blank(const char *id);

/* False if its card is reserved for another namespace. */
bool device_admits(const struct device *device, const char *namespace);

bool device_is_granted_to(const struct device *device, const char *uid, const char *container);
bool device_claim_is_granted(const struct device *device);
bool device_refuses(const struct device *device, const char *uid, const char *container,
                    const char *claimed_at);

/* Lists of IDs or digests, which hold no commas, are kept joined by them. */
json_t *device_list_to_json(const char *list); /* NULL for an empty one */
bool device_list_has(const char *list, const char *item);
size_t device_list_count(const char *list);
