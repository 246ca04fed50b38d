/* Serves the pair in two files, and follows them as they change. */
#pragma once

#include <kubefpga/base/error.h>

struct certificate_files;

/* The paths must outlive it. Returns NULL unless the files hold a valid pair now. */
struct certificate_files *certificate_files_start(const char *cert_file, const char *key_file,
                                                  struct error *err);
void certificate_files_stop(struct certificate_files *files);
