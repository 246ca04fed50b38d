#include <kubefpga/broker/locality.h>

#include <kubefpga/base/log.h>
#include <kubefpga/base/sysfs.h>
#include <kubefpga/base/text.h>
#include <kubefpga/topology/topology.h>

struct locality {
    char *root;
    struct topology *file; /* NULL where there is none */

    pthread_mutex_t lock;   /* the refreshing thread reads the rest without it */
    json_t *cards;          /* the NUMA node that the scan gave, by PCI address */
    struct topology *model; /* NULL until there is a card */
};

bool locality_parse_near(const char *text, enum locality_near *near)
{
    *near = LOCALITY_NEAR_NOTHING;
    if (text_equal(text, "nic"))
        *near = LOCALITY_NEAR_NIC;
    else if (text_equal(text, "gpu"))
        *near = LOCALITY_NEAR_GPU;
    return *near != LOCALITY_NEAR_NOTHING || !text || !text[0];
}

struct locality *locality_new(const char *root, const char *file, struct error *err)
{
    struct topology *topology = NULL;

    if (file && file[0]) {
        topology = topology_read_file(file, err);
        if (!topology)
            return NULL;
    }

    struct locality *locality = xmalloc(sizeof *locality);

    *locality = (struct locality){
        .root = xstrdup(root),
        .file = topology,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .cards = json_object(),
    };
    return locality;
}

void locality_free(struct locality *locality)
{
    if (!locality)
        return;
    topology_free(locality->model);
    topology_free(locality->file);
    json_decref(locality->cards);
    free(locality->root);
    free(locality);
}

static void warn_of_unlisted_cards(const struct topology *file, json_t *cards)
{
    const char *pci_address = NULL;
    const json_t *unused = NULL;

    json_object_foreach (cards, pci_address, unused) {
        if (!topology_find(file, pci_address))
            log_warning("card is not in the topology file, so sysfs decides its place",
                        LOG_TEXT("card", pci_address));
    }
}

/* Takes both. */
static void replace(struct locality *locality, json_t *cards, struct topology *model)
{
    LOCK_SCOPE(&locality->lock);
    json_decref(locality->cards);
    topology_free(locality->model);
    locality->cards = cards;
    locality->model = model;
}

void locality_refresh(struct locality *locality, const struct fpga_scan *scan)
{
    json_auto_t *cards = json_object();
    struct error err = { 0 };

    for (size_t i = 0; i < scan->port_count; i++)
        json_object_set_new(cards, scan->ports[i].pci_address,
                            json_integer(scan->ports[i].numa_node));

    if (json_equal(cards, locality->cards))
        return;

    struct topology *model = topology_discover(locality->root, locality->file, &err);

    /* The next scan tries again. */
    if (!model && sysfs_is_shortage(err.code))
        return;
    if (model)
        log_info("read the topology", LOG_NUMBER("devices", model->devices.count));
    else
        log_error("cannot read the topology, so cards are chosen without it", LOG_ERROR(&err));
    if (locality->file)
        warn_of_unlisted_cards(locality->file, cards);
    replace(locality, STEAL(cards), model);
}

static const struct topology_device *find_card(const struct locality *locality,
                                               const char *pci_address)
{
    return locality->model ? topology_find(locality->model, pci_address) : NULL;
}

int locality_numa_node(struct locality *locality, const char *pci_address)
{
    LOCK_SCOPE(&locality->lock);
    const struct topology_device *card = find_card(locality, pci_address);
    const json_t *scanned = json_object_get(locality->cards, pci_address);

    if (locality->file && card && card->numa_node >= 0)
        return card->numa_node;
    return scanned ? (int)json_integer_value(scanned) : -1;
}

static void add_nearest(const struct topology *model, const struct topology_device *card,
                        enum topology_kind kind, json_t *status, const char *field)
{
    const struct topology_device *nearest = topology_nearest(model, card, kind);

    if (!nearest)
        return;
    json_object_set_new(
        status, field,
        json_pack("{s:s*, s:s*, s:s}", "pciAddress", nearest->bus_id[0] ? nearest->bus_id : NULL,
                  "name", nearest->name[0] ? nearest->name : NULL, "path",
                  topology_path_name(topology_path_between(&card->place, &nearest->place))));
}

void locality_add_status(struct locality *locality, const char *pci_address, json_t *status)
{
    LOCK_SCOPE(&locality->lock);
    const struct topology_device *card = find_card(locality, pci_address);

    if (!card)
        return;
    add_nearest(locality->model, card, TOPOLOGY_NIC, status, "nearestNic");
    add_nearest(locality->model, card, TOPOLOGY_GPU, status, "nearestGpu");
}

static enum topology_path nearness(const struct topology *model, const struct topology_device *card,
                                   enum locality_near near)
{
    if (near == LOCALITY_NEAR_NOTHING || !card)
        return TOPOLOGY_SYS;

    const struct topology_device *nearest =
        topology_nearest(model, card, near == LOCALITY_NEAR_NIC ? TOPOLOGY_NIC : TOPOLOGY_GPU);

    return nearest ? topology_path_between(&card->place, &nearest->place) : TOPOLOGY_SYS;
}

void locality_place(struct locality *locality, enum locality_near near,
                    const char *const *pci_addresses, struct choice_candidate *candidates,
                    size_t count)
{
    LOCK_SCOPE(&locality->lock);
    for (size_t i = 0; i < count; i++) {
        const struct topology_device *card = find_card(locality, pci_addresses[i]);
        /* The model's groups are positive, so a card that it lacks is far from everything. */
        const struct topology_place apart = { .groups[TOPOLOGY_PHB] = -1 - (int)i };

        candidates[i].place = card ? card->place : apart;
        candidates[i].nearness = nearness(locality->model, card, near);
    }
}
