/*
 * idle_plugin DIRECTORY RESOURCE ID: a device plugin with one device, which gives a container
 * nothing. It runs until its standard input ends.
 */
#include <kubefpga/kubelet/plugins.h>

#include <err.h>
#include <stdio.h>

static void prefer(void *context, const struct kubelet_choice *choice, bool *chosen)
{
    (void)context, (void)choice;
    chosen[0] = true;
}

static int allocate(void *context, const struct kubelet_request *request,
                    struct kubelet_allocation *allocation, struct error *err)
{
    (void)context, (void)request, (void)allocation, (void)err;
    return 0;
}

static int pre_start(void *context, const struct kubelet_request *request, struct error *err)
{
    (void)context, (void)request, (void)err;
    return 0;
}

int main(int argc, char **argv)
{
    static const struct kubelet_handlers handlers = { prefer, allocate, pre_start, NULL, NULL };
    struct error failure = { 0 };

    if (argc != 4)
        return 2;

    struct kubelet_plugins *plugins = kubelet_plugins_start(argv[1], "idle", &handlers, &failure);
    if (!plugins)
        errx(1, "%s", failure.text);
    kubelet_plugins_offer(plugins, &(struct kubelet_device){ argv[2], argv[3], true, -1 }, 1);
    while (getchar() != EOF)
        continue;
    kubelet_plugins_stop(plugins);
    return 0;
}
