#include <kubefpga/mapping/shell.h>

#include <kubefpga/base/text.h>

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>

#define MAPPING_SUFFIX ".amd.com"

static struct shell spell(const char *text, size_t length)
{
    struct shell shell = { "" };

    for (size_t i = 0; length < sizeof shell.text && i < length; i++)
        shell.text[i] = isalnum((unsigned char)text[i]) ? (char)tolower(text[i]) : '-';
    return shell;
}

static bool ends_with_timestamp(const char *text)
{
    const char *dash = strrchr(text, '-');

    return dash && dash[1] && !dash[1 + strspn(dash + 1, "0123456789")];
}

struct shell shell_of_resource(const char *resource)
{
    /* One unit of a U30 is a pair of FPGAs, and AWS's cards are loaded in a way of their own. */
    if (!text_starts_with(resource, SHELL_RESOURCE_PREFIX) || !ends_with_timestamp(resource) ||
        text_starts_with(resource, SHELL_RESOURCE_PREFIX "u30") ||
        text_starts_with(resource, SHELL_RESOURCE_PREFIX "aws"))
        return (struct shell){ "" };

    const char *name = strchr(resource, '/') + 1;
    return spell(name, strlen(name));
}

struct shell shell_of_card(const char *name, uint64_t timestamp)
{
    if (!name[0])
        return (struct shell){ "" };

    AUTO_FREE char *resource = xasprintf("amd.com/%s-%" PRIu64, name, timestamp);

    return shell_of_resource(resource);
}

struct object_name shell_mapping_name(struct shell shell)
{
    struct object_name name = { "" };

    if (shell.text[0])
        snprintf(name.text, sizeof name.text, "%s" MAPPING_SUFFIX, shell.text);
    return name;
}

struct shell shell_of_mapping(const char *name)
{
    if (!text_starts_with(name, "xilinx-") || !text_ends_with(name, MAPPING_SUFFIX))
        return (struct shell){ "" };

    struct shell shell = spell(name, strlen(name) - strlen(MAPPING_SUFFIX));
    bool is_well_spelt = text_equal(shell_mapping_name(shell).text, name);
    return is_well_spelt && ends_with_timestamp(shell.text) ? shell : (struct shell){ "" };
}

enum shell_access shell_access_of(const struct shell_policy *policy, const char *namespace)
{
    if (!policy->is_on)
        return SHELLS_IGNORED;
    if (policy->namespace_count > 0 &&
        !text_is_among(namespace, policy->namespaces, policy->namespace_count))
        return SHELLS_DENIED;
    return SHELLS_ALLOWED;
}
