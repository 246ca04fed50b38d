#include "card_choice.h"

#include <kubefpga/base/text.h>
#include <kubefpga/objects/device.h>

/* Ports that are virtual functions have addresses of their own. */
static bool on_same_card(const json_t *a, const json_t *b)
{
    const char *card = JSON_TEXT_AT(a, "status", "cardId");
    const char *address = JSON_TEXT_AT(a, "status", "pciAddress");

    if (!text_equal(JSON_TEXT_AT(a, "spec", "nodeName"), JSON_TEXT_AT(b, "spec", "nodeName")))
        return false;
    return a == b || (card[0] && text_equal(card, JSON_TEXT_AT(b, "status", "cardId"))) ||
           (address[0] && text_equal(address, JSON_TEXT_AT(b, "status", "pciAddress")));
}

static bool is_on_node(const json_t *device, const char *node)
{
    return !node[0] || text_equal(JSON_TEXT_AT(device, "spec", "nodeName"), node);
}

/* An ID, as `devices` prints it, may be on several nodes. */
static json_t *find_device(const json_t *devices, const char *node, const char *name,
                           struct error *err)
{
    json_t *found = NULL;

    JSON_EACH (device, devices) {
        if (!is_on_node(device, node) ||
            !TEXT_IS_ONE_OF(name, OBJECT_NAME(device), JSON_TEXT_AT(device, "status", "id")))
            continue;
        if (found) {
            error_set(err, "several nodes have a device %s; add --node", name);
            return NULL;
        }
        found = device;
    }
    if (!found)
        error_set(err, "there is no device %s%s%s; see `kubectl get fpgadevices`", name,
                  node[0] ? " on node " : "", node);
    return found;
}

const json_t *card_named_port(const json_t *card)
{
    return json_array_get(card, 0);
}

static void add_card(json_t *cards, const json_t *devices, json_t *named)
{
    JSON_EACH (card, cards) {
        if (on_same_card(card_named_port(card), named))
            return;
    }

    json_t *card = json_pack("[O]", named);
    JSON_EACH (device, devices) {
        if (device != named && on_same_card(device, named))
            json_array_append(card, device);
    }
    json_array_append_new(cards, card);
}

static int find_cards(struct card_choice *choice, const json_t *devices, struct error *err)
{
    choice->cards = json_array();
    for (size_t i = 0; i < choice->names.count; i++) {
        json_t *device = find_device(devices, choice->node, choice->names.values[i], err);

        if (!device)
            return -1;
        add_card(choice->cards, devices, device);
    }
    JSON_EACH (device, devices) {
        if (choice->names.count == 0 && is_on_node(device, choice->node))
            add_card(choice->cards, devices, device);
    }
    if (json_array_size(choice->cards) == 0)
        return error_set(err, "node %s has no device", choice->node);
    return 0;
}

/* As for seen_list_each(). A port's ID, which no object's name is, may be on any node. */
static json_t *find_nodes(const struct card_choice *choice)
{
    const struct kube_target target = { .resource = &kube_fpga_devices };
    json_auto_t *names = json_object();
    json_auto_t *nodes = json_object();
    AUTO_SEEN struct seen named = { 0 };

    if (choice->node[0])
        return seen_only(choice->node);
    for (size_t i = 0; i < choice->names.count; i++)
        json_object_set_new_nocheck(names, choice->names.values[i], json_true());
    seen_list_each(&named, choice->cluster.client, &target, "metadata.name", names, NULL);
    JSON_EACH (device, named.value)
        json_object_set_new(nodes, JSON_TEXT_AT(device, "spec", "nodeName"), json_true());
    return json_array_size(named.value) == json_object_size(names) ? STEAL(nodes) : NULL;
}

int card_choice_parse(struct card_choice *choice, const struct verb *verb, int argc, char **argv,
                      const struct flag *flags)
{
    const struct kube_target all = { .resource = &kube_fpga_devices };
    AUTO_SEEN struct seen devices = { 0 };
    struct error err = { 0 };
    int status = flags_parse(verb, argc, argv, flags, &choice->names);

    if (status != FLAGS_PARSED)
        return status;
    if (choice->names.count == 0 && !choice->node[0])
        return verb_usage_error(verb, "name a device, or a node with --node");
    if (cluster_connect(&choice->cluster, "cli", &err) < 0)
        return verb_fail(&err);

    json_auto_t *nodes = find_nodes(choice);
    seen_list_each(&devices, choice->cluster.client, &all, "spec.nodeName", nodes, NULL);
    if (!devices.value)
        return verb_fail(&devices.failure);
    return find_cards(choice, devices.value, &err) < 0 ? verb_fail(&err) : FLAGS_PARSED;
}

void card_choice_release(struct card_choice *choice)
{
    json_decref(choice->cards);
    cluster_release(&choice->cluster);
}

int card_refresh(struct kube_client *client, json_t *card, struct error *err)
{
    for (size_t i = 0; i < json_array_size(card); i++) {
        const struct kube_target target = { &kube_fpga_devices,
                                            .name = OBJECT_NAME(json_array_get(card, i)) };
        json_t *port = kube_get(client, &target, NULL, err);

        if (port)
            json_array_set_new(card, i, port);
        else if (err->code != KUBE_NOT_FOUND)
            return -1;
    }
    return 0;
}
