#include "kubelet_view.h"

#include <kubefpga/base/text.h>
#include <kubefpga/mapping/resource.h>

struct kubelet_view kubelet_view_read(const struct agent_options *options)
{
    struct kubelet_view view = { 0 };
    struct error ignored = { 0 };

    view.list_answered = kubelet_assignments_list(options->pod_resources_directory, RESOURCE_PREFIX,
                                                  &view.listed, &view.list_failure) == 0;
    view.checkpoint_read =
        kubelet_assignments_read_checkpoint(options->device_plugin_directory, RESOURCE_PREFIX,
                                            &view.checkpointed, &ignored) == 0;
    return view;
}

void kubelet_view_release(struct kubelet_view *view)
{
    kubelet_assignments_release(&view->listed);
    kubelet_assignments_release(&view->checkpointed);
}

const struct kubelet_assignment *kubelet_view_find(const struct kubelet_assignments *assignments,
                                                   const char *device_id)
{
    for (size_t i = 0; i < assignments->count; i++) {
        if (text_equal(assignments->items[i].device_id, device_id))
            return &assignments->items[i];
    }
    return NULL;
}
