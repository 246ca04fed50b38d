#include "plugin.h"

#include <kubefpga/mapping/resource.h>

/* The checkpoint goes on naming a pod that has ended until kubelet has a reason to write it. */
static void drop_ended_contenders(struct pods *pods, struct kubelet_assignments *checkpointed)
{
    for (size_t i = checkpointed->count; i-- > 0;) {
        const struct kubelet_assignment *item = &checkpointed->items[i];

        if (kubelet_assignments_is_contested(checkpointed, item->device_id) &&
            pods_state(pods, item->pod_uid) == POD_ENDED)
            kubelet_assignments_remove(checkpointed, i);
    }
}

struct kubelet_view kubelet_view_read(const struct deviceplugin *plugin)
{
    const struct deviceplugin_options *options = &plugin->options;
    struct kubelet_view view = { 0 };

    view.list_answered = kubelet_plugins_list(plugin->plugins, options->pod_resources_directory, "",
                                              &view.listed, &view.list_failure) == 0;
    view.checkpoint_read =
        kubelet_assignments_read_checkpoint(options->device_plugin_directory, "",
                                            &view.checkpointed, &view.checkpoint_failure) == 0;
    view.others_listed = kubelet_assignments_take_others(&view.listed, RESOURCE_PREFIX);
    view.others_checkpointed = kubelet_assignments_take_others(&view.checkpointed, RESOURCE_PREFIX);
    drop_ended_contenders(plugin->pods, &view.checkpointed);
    return view;
}

void kubelet_view_release(struct kubelet_view *view)
{
    kubelet_assignments_release(&view->listed);
    kubelet_assignments_release(&view->checkpointed);
    kubelet_assignments_release(&view->others_listed);
    kubelet_assignments_release(&view->others_checkpointed);
}

bool kubelet_view_is_contested(const struct kubelet_view *view, const char *device_id)
{
    return kubelet_assignments_is_contested(&view->listed, device_id) ||
           kubelet_assignments_is_contested(&view->checkpointed, device_id);
}
