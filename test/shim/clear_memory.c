/* Clears the first card under a root as the agent does, for which there is no verb. */
#include <kubefpga/fpga/card.h>

#include <stdio.h>

int main(int argc, char **argv)
{
    AUTO_FPGA_SCAN struct fpga_scan scan = { 0 };
    struct error err = { 0 };

    if (argc != 2 || fpga_scan(argv[1], &scan, &err) < 0 || scan.port_count == 0)
        return 2;

    AUTO(fpga_release) struct fpga_hold *hold = fpga_hold(&scan.ports[0], &err);

    if (hold && fpga_clear_memory(hold, &err) == 0)
        return 0;
    fprintf(stderr, "%s\n", err.text);
    return 1;
}
