/* Reads the builds given to `bitstream manifest`, and appends a Bitstream's spec for each. */
#pragma once

#include "verb.h"

#include <kubefpga/base/json.h>

int builds_read(const char *path, const char *url, json_t *specs, struct error *err);

bool builds_have_xclbin(const json_t *specs);

struct pull_options {
    struct flag_list titles; /* of the files to take; with none, each that is a bitstream */
    bool takes_several;      /* which it does anyway where one is an xclbin */
    const char *ca_file;
};

/* With the user's Docker login, and with progress where standard error is a terminal. */
int builds_pull(const char *reference, const struct pull_options *options, json_t *specs,
                struct error *err);
