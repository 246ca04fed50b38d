#include "contents.h"

#include <kubefpga/base/text.h>

static const struct build *believed_build(const struct contents *contents, const char *afu_id)
{
    bool believed =
        !contents->untrusted && contents->build.store_id[0] && text_equal(contents->afu_id, afu_id);

    return believed ? &contents->build : NULL;
}

const struct build *contents_loaded_build(const struct contents *contents, const char *afu_id)
{
    return contents->assumed ? NULL : believed_build(contents, afu_id);
}

enum load_reason contents_load_reason(const struct contents *contents,
                                      const struct load_question *question)
{
    const struct build *held = believed_build(contents, question->afu_id);
    const struct build *wanted = &question->wanted;

    /* With no record, sysfs can vouch for a GBS but not for an AOCX, whose ID is a hash. */
    if (!text_equal(held ? held->store_id : question->afu_id, wanted->store_id))
        return LOAD_OTHER_FUNCTION;
    if (contents->untrusted ||
        (question->build_matters && !contents_loaded_build(contents, question->afu_id)))
        return LOAD_UNTRUSTED;
    if (held && held->payload_sha256[0] && wanted->payload_sha256[0] &&
        !text_equal(held->payload_sha256, wanted->payload_sha256))
        return LOAD_REBUILT;
    if (question->reload_between_namespaces && contents->tenant[0] &&
        !text_equal(contents->tenant, question->namespace))
        return LOAD_OTHER_NAMESPACE;
    return LOAD_NOT_NEEDED;
}

const char *load_reason_text(enum load_reason reason)
{
    static const char *const texts[] = {
        [LOAD_NOT_NEEDED] = "it was asked for",
        [LOAD_OTHER_FUNCTION] = "the port held another function",
        [LOAD_REBUILT] = "the store has a new build of it",
        [LOAD_OTHER_NAMESPACE] = "another namespace had used the port",
        [LOAD_UNTRUSTED] = "the port's contents were not known",
    };

    return texts[reason];
}
