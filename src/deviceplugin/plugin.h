/* What the files of the device plugin share. */
#pragma once

#include "hold.h"

#include <kubefpga/deviceplugin/deviceplugin.h>
#include <kubefpga/kubelet/plugins.h>

/* Whose devices kubelet has just asked us to choose. Allocate cannot find that out for itself. */
struct expected_allocation {
    char resource[128];
    char namespace[64]; /* or "" */
    int64_t until_ms;
};

/* Only `has_offered` and `expected` change once it has started. */
struct deviceplugin {
    const struct node *node;
    struct deviceplugin_options options;
    struct pods *pods;
    struct kubelet_plugins *plugins;
    _Atomic bool has_offered;

    pthread_mutex_t lock;
    struct expected_allocation expected;
};

/* view.c */

/* Both of kubelet's records of who has which FPGA, read one after the other. */
struct kubelet_view {
    struct kubelet_assignments listed;
    bool list_answered;
    struct error list_failure;
    struct kubelet_assignments checkpointed;
    bool checkpoint_read;
    struct error checkpoint_failure;

    /* Of resources that are not under Intel's prefix, as those of AMD's plugin. */
    struct kubelet_assignments others_listed;
    struct kubelet_assignments others_checkpointed;
};

struct kubelet_view kubelet_view_read(const struct deviceplugin *plugin);
void kubelet_view_release(struct kubelet_view *view);
#define AUTO_KUBELET_VIEW __attribute__((cleanup(kubelet_view_release)))

/* Whether kubelet has given the device to two pods that have not ended. */
bool kubelet_view_is_contested(const struct kubelet_view *view, const char *device_id);

/*
 * holders.c: whether the port's holder is not this pod, and still runs. Kubelet lets go at once of
 * a pod that is deleted by force, and may give its port to the next.
 */
bool holder_outstays(const struct port *port, const char *next_uid);

/* foreign.c */

/* What shows that a vendor's plugin is on the node; NULL also without a card of that vendor. */
struct foreign_plugins {
    char *intel;
    char *amd;
};

struct foreign_plugins foreign_find_plugins(const struct deviceplugin *plugin,
                                            const struct port_table *table);
void foreign_plugins_release(struct foreign_plugins *plugins);
#define AUTO_FOREIGN_PLUGINS __attribute__((cleanup(foreign_plugins_release)))

/* Says in the port's report why it is withheld, if it is. */
void foreign_check(struct pods *pods, const struct kubelet_view *view,
                   const struct foreign_plugins *plugins, struct survey *survey,
                   const struct port *port);

/* claimant.c: which container kubelet is starting, since its call names only devices. Blocks. */
int claimant_find(const struct deviceplugin *plugin, const struct kubelet_request *request,
                  struct claim *claim, struct error *err);

/* preference.c */

/* Which of the free devices suit the container that is being admitted. */
void preference_choose(void *context, const struct kubelet_choice *choice, bool *chosen);

/*
 * Fails if that container is known to be of another namespace than a card is reserved for. Its pod
 * would otherwise wait on the port, and keep that namespace from it.
 */
int preference_check_allocation(struct deviceplugin *plugin, const struct port_request *request,
                                struct error *err);
