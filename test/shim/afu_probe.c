/*
 * A job for a container: opens a port, maps its AFU's registers, and prints the ID that they hold.
 *
 *   afu_probe DEVICE [stay]    with "stay" it keeps the port open until it is ended
 */
#include <err.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/fpga-dfl.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    AFU_ID_LOW = 1,
    AFU_ID_HIGH = 2,
};

int main(int argc, char **argv)
{
    struct dfl_fpga_port_region_info region = {
        .argsz = sizeof region,
        .index = DFL_PORT_REGION_INDEX_AFU,
    };

    if (argc < 2)
        errx(2, "usage: afu_probe DEVICE [stay]");

    int port = open(argv[1], O_RDWR);

    if (port < 0)
        err(1, "open %s", argv[1]);
    if (ioctl(port, DFL_FPGA_PORT_GET_REGION_INFO, &region) < 0)
        err(1, "find the AFU of %s", argv[1]);

    const volatile uint64_t *registers =
        mmap(NULL, region.size, PROT_READ, MAP_SHARED, port, (off_t)region.offset);

    if (registers == MAP_FAILED)
        err(1, "map the AFU of %s", argv[1]);
    printf("%016" PRIx64 "%016" PRIx64 "\n", registers[AFU_ID_HIGH], registers[AFU_ID_LOW]);
    fflush(stdout);
    if (argc > 2)
        pause();
    return 0;
}
