#include "overrides.h"

static json_t *copy_settings(const json_t *settings)
{
    return json_is_object(settings) ? json_copy((json_t *)settings) : json_object();
}

/* `rival` is a key that would otherwise win over this one, or NULL. */
static void override(json_t *settings, const char *key, const char *value, const char *rival)
{
    if (!unless_empty(value))
        return;
    json_object_set_new(settings, key, json_string_nocheck(value));
    if (rival)
        json_object_del(settings, rival);
}

json_t *overrides_cluster(const json_t *cluster, const struct kube_flags *flags)
{
    json_t *settings = copy_settings(cluster);

    /* Either flag replaces all that the file says about trust. */
    if (flags->insecure || unless_empty(flags->certificate_authority)) {
        json_object_del(settings, "certificate-authority");
        json_object_del(settings, "certificate-authority-data");
        json_object_set(settings, "insecure-skip-tls-verify", json_boolean(flags->insecure));
    }
    override(settings, "certificate-authority", flags->certificate_authority, NULL);
    override(settings, "server", flags->server, "tls-server-name");
    override(settings, "tls-server-name", flags->tls_server_name, NULL);
    return settings;
}

json_t *overrides_user(const json_t *user, const struct kube_flags *flags)
{
    json_t *settings = copy_settings(user);

    override(settings, "token", flags->token, "tokenFile");
    override(settings, "client-certificate", flags->client_certificate, "client-certificate-data");
    override(settings, "client-key", flags->client_key, "client-key-data");
    override(settings, "username", flags->username, NULL);
    override(settings, "password", flags->password, NULL);
    override(settings, "as", flags->as, NULL);
    override(settings, "as-uid", flags->as_uid, NULL);
    if (flags->as_group_count > 0) {
        json_t *groups = json_array();

        for (size_t i = 0; i < flags->as_group_count; i++)
            json_array_append_new(groups, json_string_nocheck(flags->as_groups[i]));
        json_object_set_new(settings, "as-groups", groups);
    }
    return settings;
}

const char *overrides_credential_flag(const struct kube_flags *flags)
{
    const struct {
        const char *name;
        const char *value;
    } credentials[] = {
        { "--token", flags->token },
        { "--client-certificate", flags->client_certificate },
        { "--client-key", flags->client_key },
        { "--username", flags->username },
        { "--password", flags->password },
    };

    for (size_t i = 0; i < ARRAY_SIZE(credentials); i++) {
        if (unless_empty(credentials[i].value))
            return credentials[i].name;
    }
    return NULL;
}
