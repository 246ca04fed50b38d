/*
 * idle_driver DIRECTORY NAME: a DRA driver that has nothing to prepare. It prints a line when
 * kubelet has taken it, and runs until its standard input ends.
 */
#include <kubefpga/kubelet/dra_plugin.h>

#include <stdio.h>

static void prepare(void *context, struct kubelet_claim *claims, size_t count)
{
    (void)context, (void)claims, (void)count;
}

static void unprepare(void *context, const char *claim_uid)
{
    (void)context, (void)claim_uid;
}

static void registered(void *context)
{
    (void)context;
    puts("registered");
    fflush(stdout);
}

int main(int argc, char **argv)
{
    static const struct kubelet_dra_handlers handlers = { prepare, unprepare, registered, NULL };

    if (argc != 3)
        return 2;

    struct kubelet_dra *plugin = kubelet_dra_start(argv[1], argv[2], &handlers);
    kubelet_dra_listen(plugin);
    while (getchar() != EOF)
        continue;
    kubelet_dra_stop(plugin);
    return 0;
}
