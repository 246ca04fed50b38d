/* Credentials for a registry, from files in the form of Docker's config.json. */
#pragma once

#include <kubefpga/base/json.h>
#include <kubefpga/registry/reference.h>

/* One of the two is set, or both. */
struct login {
    char *user_and_password;
    char *identity_token;
};

/* In the order in which to try them. Start from `{ 0 }`. No error quotes a credential. */
struct logins {
    struct login *items;
    size_t count;
    /* Why one may be missing. It matters only where the registry then refuses us. */
    struct error problem;
};

void logins_release(struct logins *logins);

/* Where the logins come from: the user's own, or these files. */
struct login_source {
    bool is_users;
    const char *const *pull_secrets;
    size_t pull_secret_count;
};

/* Reads the files, and may run the user's credential helper. */
void logins_find(const struct login_source *source, const struct reference *reference,
                 struct logins *logins);

/* The steps of that which read no file. A config is NULL where the text is none. */
json_t *logins_parse_config(const char *text, size_t length, struct error *err);

/* Adds all that kubelet would try for an image of this name, from an array of configs. */
void logins_match_as_kubelet(const json_t *configs, const struct reference *reference,
                             struct logins *logins);

/* Adds the one that Docker would use, or else returns the name of the helper that has it. */
const char *logins_match_as_docker(const json_t *config, const struct reference *reference,
                                   struct logins *logins);
