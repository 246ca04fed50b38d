/* A program on libxrt: `load FILE`, as every XRT program begins, or `write`, or `reset`. */
#include <stdio.h>
#include <string.h>
#include <xrt/xrt.h>

/* Its C interface is the only one that a C program has. */
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

static int load(xclDeviceHandle card, const char *path)
{
    static _Alignas(8) char bytes[1 << 20];
    FILE *file = fopen(path, "r");

    if (!file)
        return -1;

    size_t size = fread(bytes, 1, sizeof bytes, file);

    fclose(file);
    return size < sizeof bytes ? xclLoadXclBin(card, (const struct axlf *)bytes) : -1;
}

int main(int argc, char **argv)
{
    xclDeviceHandle card = xclOpen(0, NULL, XCL_QUIET);

    if (!card || argc < 2)
        return 2;
    if (strcmp(argv[1], "write") == 0)
        return xclUnmgdPwrite(card, 0, "data", 4, 4096) != 0;
    if (strcmp(argv[1], "reset") == 0)
        return xclResetDevice(card, XCL_USER_RESET) != 0;
    return load(card, argv[2]) != 0;
}
