#include <kubefpga/registry/logins.h>

#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct reference reference = { .host = "registry.test:5000", .path = "fpga/top" };
    AUTO_FREE char *text = xstrndup((const char *)data, size);
    struct logins logins = { 0 };
    json_auto_t *config = logins_parse_config(text, strlen(text), &logins.problem);
    json_auto_t *configs = json_pack("[O*]", config);

    logins_match_as_kubelet(configs, &reference, &logins);
    logins_match_as_docker(config, &reference, &logins);
    for (size_t i = 0; i < logins.count; i++) {
        if (!logins.items[i].user_and_password && !logins.items[i].identity_token)
            abort();
    }
    logins_release(&logins);
    return 0;
}
