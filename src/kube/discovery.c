#include <kubefpga/kube/discovery.h>

#include <kubefpga/base/text.h>

json_t *kube_discover(struct kube_client *client, const char *api_version,
                      const struct kube_limits *limits, struct error *err)
{
    const struct kube_resource root = { api_version, "" };

    return kube_get(client, &(struct kube_target){ .resource = &root }, limits, err);
}

bool kube_discovery_has(const json_t *list, const char *plural, const char *subresource)
{
    const json_t *resources = JSON_AT(list, "resources");
    AUTO_FREE char *name = subresource ? xasprintf("%s/%s", plural, subresource) : xstrdup(plural);

    for (size_t i = 0; i < json_array_size(resources); i++) {
        if (text_equal(JSON_TEXT_AT(json_array_get(resources, i), "name"), name))
            return true;
    }
    return false;
}
