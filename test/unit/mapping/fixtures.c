#include "fixtures.h"

#include <err.h>
#include <string.h>

json_t *fixture_json(const char *text)
{
    AUTO_FREE char *copy = xstrdup(text);
    json_error_t why;

    for (char *quote = strchr(copy, '\''); quote; quote = strchr(quote, '\''))
        *quote = '"';

    json_t *value = json_loads(copy, JSON_DECODE_ANY | JSON_ALLOW_NUL, &why);
    if (!value)
        errx(1, "%s: %s", why.text, text);
    return value;
}

struct mapping *fixture_mapping(const char *name, const char *mode, const char *interface_id,
                                const char *afu_id)
{
    json_auto_t *object =
        json_pack("{s:{s:s}, s:{s:s*, s:s*, s:s*}}", "metadata", "name", name, "spec", "mode", mode,
                  "interfaceId", interface_id, "afuId", afu_id);

    return mapping_from_json(mode ? MAPPING_ACCELERATOR_FUNCTION : MAPPING_FPGA_REGION, object);
}

struct mapping *fixture_function(const char *name, const char *bitstreams)
{
    json_auto_t *object = json_pack("{s:{s:s}, s:{s:o}}", "metadata", "name", name, "spec",
                                    "bitstreams", fixture_json(bitstreams));

    return mapping_from_json(MAPPING_FPGA_FUNCTION, object);
}

struct catalog *fixture_catalog(void)
{
    struct catalog *catalog = catalog_new();

    catalog_set_bitstream(catalog, "on-arria", &(struct declared_ids){ ARRIA, NLB0, "" });
    catalog_set_bitstream(catalog, "on-stratix", &(struct declared_ids){ STRATIX, NLB3, "" });
    catalog_put(catalog, "team", fixture_function("compress", "['on-arria','on-stratix']"));
    catalog_put(catalog, "team", fixture_mapping("nlb3", "region", ARRIA, NLB3));
    catalog_put(catalog, "team", fixture_mapping("ready", "af", ARRIA, NLB0));
    catalog_put(catalog, "team", fixture_mapping("card", NULL, ARRIA, NULL));
    return catalog;
}
