/* Imports any bytes as a tuner's file. Whatever comes out must be entries that can be read back. */
#include <kubefpga/tuning/import.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO(tuning_import_free) struct tuning_import *import = tuning_import_new();
    struct error err = { 0 };

    if (tuning_import_add(import, "fuzz", (const char *)data, size, &err) < 0)
        return 0;

    json_auto_t *entries = tuning_import_entries(import, &err);
    for (size_t i = 0; i < json_array_size(entries); i++) {
        struct tuning_entry entry;

        if (tuning_entry_read(json_array_get(entries, i), &entry, &err) < 0)
            abort();
    }
    return 0;
}
