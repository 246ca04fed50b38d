/*
 * A job for a container: opens a port, maps its AFU's registers, and prints the ID that they hold.
 *
 *   afu_probe DEVICE [stay]    with "stay" it keeps the port open until it is ended
 *   afu_probe DEVICE dma       first gives the card 16 MiB of buffers, in huge pages as OPAE does
 */
#include <err.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/fpga-dfl.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    AFU_ID_LOW = 1,
    AFU_ID_HIGH = 2,
    BUFFER_SIZE = 2 << 20,
    BUFFERS = 8,
};

static void share_buffer(int port)
{
    void *buffer = mmap(NULL, BUFFER_SIZE, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_HUGETLB, -1, 0);
    struct dfl_fpga_port_dma_map map = {
        .argsz = sizeof map,
        .user_addr = (uintptr_t)buffer,
        .length = BUFFER_SIZE,
    };

    if (buffer == MAP_FAILED)
        err(1, "take a huge page");
    if (ioctl(port, DFL_FPGA_PORT_DMA_MAP, &map) < 0)
        err(1, "pin a buffer");
}

int main(int argc, char **argv)
{
    struct dfl_fpga_port_region_info region = {
        .argsz = sizeof region,
        .index = DFL_PORT_REGION_INDEX_AFU,
    };

    if (argc < 2)
        errx(2, "usage: afu_probe DEVICE [stay | dma]");

    int port = open(argv[1], O_RDWR);

    if (port < 0)
        err(1, "open %s", argv[1]);
    for (int i = 0; argc > 2 && strcmp(argv[2], "dma") == 0 && i < BUFFERS; i++)
        share_buffer(port);
    if (ioctl(port, DFL_FPGA_PORT_GET_REGION_INFO, &region) < 0)
        err(1, "find the AFU of %s", argv[1]);

    const volatile uint64_t *registers =
        mmap(NULL, region.size, PROT_READ, MAP_SHARED, port, (off_t)region.offset);

    if (registers == MAP_FAILED)
        err(1, "map the AFU of %s", argv[1]);
    printf("%016" PRIx64 "%016" PRIx64 "\n", registers[AFU_ID_HIGH], registers[AFU_ID_LOW]);
    fflush(stdout);
    if (argc > 2 && strcmp(argv[2], "stay") == 0)
        pause();
    return 0;
}
