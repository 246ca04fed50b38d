/*
 * What OPAE needs of a container on a real Intel card, and no plugin can give it. XRT needs none
 * of it. This is advice: a program may do without, and the runtime's settings cannot be read.
 */
#include "explain_search.h"

static bool is_real_intel_card(const struct inventory_port *port)
{
    return TEXT_IS_ONE_OF(JSON_TEXT_AT(port->details.status, "driver"), "dfl", "intel-fpga");
}

/* Goes by the ports that the pod holds, or else by all that it could have, or have had. */
static bool gets_real_intel_card(const struct explanation *work)
{
    bool holds_any = false, is_real = false;

    if (work->node[0]) {
        INVENTORY_EACH (port, work->inventory) {
            if (!explain_pod_holds(work, port))
                continue;
            holds_any = true;
            is_real |= is_real_intel_card(port);
        }
    }
    for (size_t i = 0; !holds_any && !is_real && i < work->need_count; i++) {
        AUTO_SEARCH struct search search = search_devices(work, &work->needs[i]);

        for (size_t j = 0; search.furthest > HURDLE_FUNCTION && j < search.count; j++)
            is_real |= is_real_intel_card(search.ports[j]);
    }
    return is_real;
}

static bool has_failed(const struct explanation *work, const char *name)
{
    JSON_EACH (status, work->statuses) {
        if (text_equal(JSON_TEXT_AT(status, "name"), name))
            return json_integer_value(JSON_AT(status, "state", "terminated", "exitCode")) != 0 ||
                   json_integer_value(JSON_AT(status, "lastState", "terminated", "exitCode")) != 0;
    }
    return false;
}

/* Who may not read FpgaDevices knows the vendor only by Intel's kinds of mapping. */
static bool may_have_intel_card(const struct explanation *work)
{
    for (size_t i = 0; !work->inventory->devices.value && i < work->need_count; i++) {
        if (!mapping_needs_claims(work->needs[i].mapping))
            return true;
    }
    return false;
}

static bool has_huge_pages(const json_t *container)
{
    const char *resource;
    const json_t *quantity;

    json_object_foreach (JSON_AT(container, "resources", "limits"), resource, quantity) {
        if (text_starts_with(resource, "hugepages-") &&
            !text_equal(json_string_value(quantity), "0"))
            return true;
    }
    return false;
}

static bool adds_ipc_lock(const json_t *container)
{
    JSON_EACH (added, JSON_AT(container, "securityContext", "capabilities", "add")) {
        if (TEXT_IS_ONE_OF(json_string_value(added), "IPC_LOCK", "ALL"))
            return true;
    }
    return json_is_true(JSON_AT(container, "securityContext", "privileged"));
}

static const json_t *security_setting(const json_t *pod, const json_t *container, const char *key)
{
    return JSON_AT(container, "securityContext", key)
               ?: JSON_AT(pod, "spec", "securityContext", key);
}

/* As far as the spec says; the image may name a user too. */
static bool is_root(const json_t *pod, const json_t *container)
{
    return json_integer_value(security_setting(pod, container, "runAsUser")) == 0 &&
           !json_is_true(security_setting(pod, container, "runAsNonRoot"));
}

#define RAISE_MEMLOCK "LimitMEMLOCK=infinity for the container runtime's service"

static void advise_other_user(const struct explanation *work, const char *name)
{
    report_add(work->report, FINDING_UNKNOWN,
               "container \"%s\" is not root, so IPC_LOCK does not help it, and OPAE's buffers "
               "must fit in the node's limit on locked memory",
               name);
    report_fix(work->report, "if they do not, have an administrator set " RAISE_MEMLOCK);
    if (work->by_claims)
        return;
    report_add(work->report, FINDING_UNKNOWN,
               "container \"%s\" is not root, and under the device plugin its device nodes are "
               "root's unless the runtime is told otherwise",
               name);
    report_fix(work->report, "if it cannot open them, have an administrator set the runtime's "
                             "device_ownership_from_security_context, or use mode dra");
}

static void advise(const struct explanation *work, const json_t *container)
{
    const char *name = JSON_TEXT_AT(container, "name");

    if (!has_huge_pages(container)) {
        report_add(work->report, FINDING_WARNING,
                   "container \"%s\" has no huge pages, which OPAE takes on a real card for any "
                   "buffer above 4 KiB",
                   name);
        report_fix(work->report,
                   "add hugepages-2Mi to its limits, or hugepages-1Gi for buffers above 2 MiB");
    }
    if (!is_root(work->pod, container)) {
        advise_other_user(work, name);
    } else if (!adds_ipc_lock(container)) {
        report_add(work->report, FINDING_WARNING,
                   "container \"%s\" lacks IPC_LOCK, so OPAE's buffers must fit in the node's "
                   "limit on locked memory, which is often 8 MiB or less",
                   name);
        report_fix(work->report, "add IPC_LOCK to its securityContext.capabilities, unless the "
                                 "node has " RAISE_MEMLOCK);
    }
}

void explain_container(const struct explanation *work, const json_t *container)
{
    if (text_equal(JSON_TEXT_AT(work->pod, "status", "phase"), "Succeeded"))
        return;
    if (gets_real_intel_card(work) ||
        (may_have_intel_card(work) && has_failed(work, JSON_TEXT_AT(container, "name"))))
        advise(work, container);
}
