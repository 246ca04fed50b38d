#include "xclbin_info.h"

#include <inttypes.h>
#include <stdio.h>

/* As AMD's tools and sysfs print it. */
static json_t *describe_uuid(const char *id)
{
    return json_sprintf("%.8s-%.4s-%.4s-%.4s-%.12s", id, id + 8, id + 12, id + 16, id + 20);
}

/* The base is text, since JSON's numbers cannot hold every address. */
static json_t *describe_bank(const struct xclbin_bank *bank)
{
    return json_pack("{s:i, s:s, s:s, s:b, s:o, s:I}", "index", (int)bank->index, "tag", bank->tag,
                     "type", xclbin_bank_type_name(bank->type), "used", bank->used, "base",
                     json_sprintf("0x%" PRIx64, bank->base), "size", (json_int_t)bank->size);
}

static json_t *add_list(json_t *object, const char *key)
{
    json_t *list = json_array();

    json_object_set_new(object, key, list);
    return list;
}

void xclbin_info_add_fields(const struct bitstream *bitstream, json_t *object)
{
    const struct xclbin *xclbin = bitstream->xclbin;
    json_t *interfaces = add_list(object, "interfaces");
    json_t *kernels = add_list(object, "kernels");
    json_t *units = add_list(object, "computeUnits");
    json_t *banks = add_list(object, "memoryBanks");
    json_t *clocks = add_list(object, "clocks");
    struct error refusal = { 0 };

    for (size_t i = 0; i < xclbin->interface_count; i++)
        json_array_append_new(interfaces, json_string(xclbin->interfaces[i]));
    for (size_t i = 0; i < xclbin->kernel_count; i++)
        json_array_append_new(kernels, json_string_lossy(xclbin->kernels[i].name));
    for (size_t i = 0; i < xclbin->compute_unit_count; i++)
        json_array_append_new(units, json_string(xclbin->compute_units[i].name));
    for (size_t i = 0; i < xclbin->bank_count; i++)
        json_array_append_new(banks, describe_bank(&xclbin->banks[i]));
    for (size_t i = 0; i < xclbin->clock_count; i++)
        json_array_append_new(clocks, json_pack("{s:s, s:i}", "name", xclbin->clocks[i].name, "mhz",
                                                (int)xclbin->clocks[i].mhz));
    json_object_set_new(object, "uuid", describe_uuid(bitstream->afu_id));
    json_object_set_new(object, "platform", json_string(xclbin->platform));
    json_object_set_new(object, "target", json_string(xclbin_target_name(xclbin->target)));
    json_object_set_new(object, "version",
                        json_sprintf("%u.%u.%u", xclbin->major, xclbin->minor, xclbin->patch));
    json_object_set_new(object, "signed", json_boolean(xclbin->is_signed));
    json_object_set_new(object, "awsImage", json_string(xclbin->aws_image));
    json_object_set_new(object, "loadable",
                        json_boolean(bitstream_check_loadable(bitstream, &refusal) == 0));
    json_object_set_new(object, "refusal", json_string(refusal.text));
}

/* Begins the line of a list's item. Only the first has the label. */
static void begin_item(const char *label, size_t index)
{
    printf("%-17s", index == 0 ? label : "");
}

/* Unlike the other names, it may have any character, so those that steer a terminal are hidden. */
static void print_kernel(const struct xclbin_kernel *kernel)
{
    for (const char *next = kernel->name; *next; next++)
        putchar(*next >= ' ' && *next <= '~' ? *next : '?');
    printf(" (%zu argument%s)\n", kernel->argument_count, kernel->argument_count == 1 ? "" : "s");
}

static void print_bank(const struct xclbin_bank *bank)
{
    static const char *const units[] = { "KiB", "MiB", "GiB" };
    uint64_t size = bank->size >> 10;
    size_t unit = 0;

    for (; size >= 1024 && size % 1024 == 0 && unit + 1 < ARRAY_SIZE(units); unit++)
        size /= 1024;
    printf("%s: %s", bank->tag, xclbin_bank_type_name(bank->type));
    if (size > 0)
        printf(", %" PRIu64 " %s at 0x%" PRIx64, size, units[unit], bank->base);
    puts(bank->used ? "" : ", unused");
}

void xclbin_info_print(const struct bitstream *bitstream)
{
    const struct xclbin *xclbin = bitstream->xclbin;
    json_auto_t *uuid = describe_uuid(bitstream->afu_id);
    struct error refusal = { 0 };

    printf("UUID:            %s\n", json_string_value(uuid));
    printf("Platform:        %s\n", xclbin->platform[0] ? xclbin->platform : "(unnamed)");
    printf("Target:          %s\n", xclbin_target_name(xclbin->target));
    printf("Version:         %u.%u.%u%s\n", xclbin->major, xclbin->minor, xclbin->patch,
           xclbin->is_signed ? ", signed" : "");
    if (xclbin->timestamp != 0)
        printf("Shell timestamp: %" PRIu64 "\n", xclbin->timestamp);
    for (size_t i = 0; i < xclbin->interface_count; i++) {
        begin_item("Interfaces:", i);
        puts(xclbin->interfaces[i]);
    }
    for (size_t i = 0; i < xclbin->kernel_count; i++) {
        begin_item("Kernels:", i);
        print_kernel(&xclbin->kernels[i]);
    }
    for (size_t i = 0; i < xclbin->compute_unit_count; i++) {
        begin_item("Compute units:", i);
        puts(xclbin->compute_units[i].name);
    }
    for (size_t i = 0; i < xclbin->bank_count; i++) {
        begin_item("Memory banks:", i);
        print_bank(&xclbin->banks[i]);
    }
    for (size_t i = 0; i < xclbin->clock_count; i++) {
        begin_item("Clocks:", i);
        printf("%s: %u MHz\n", xclbin->clocks[i].name, xclbin->clocks[i].mhz);
    }
    if (bitstream_check_loadable(bitstream, &refusal) < 0)
        printf("Not loadable:    %s\n", refusal.text);
}
