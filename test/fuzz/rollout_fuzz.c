/* Reads any JSON as a Bitstream. Its builds must begin with the declared one, and fit their room.
 */
#include <kubefpga/base/json.h>
#include <kubefpga/base/text.h>
#include <kubefpga/objects/rollout.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    json_auto_t *object = json_loadb((const char *)data, size, 0, NULL);
    const struct declaration declaration = declaration_from_json(object);
    const struct rollout all = rollout_of(&declaration, NULL);
    const struct rollout of_one = rollout_of(&declaration, "aa");

    if (all.count < 1 || all.count > ROLLOUT_MAX_BUILDS || of_one.count > all.count ||
        !text_equal(all.builds[0].sha256, declaration.sha256))
        abort();
    for (size_t i = 0; i < of_one.count; i++) {
        if (!text_equal(of_one.builds[i].afu_id, "aa"))
            abort();
    }
    return 0;
}
