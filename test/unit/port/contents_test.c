#include <kubefpga/port/port.h>

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define AOCX_HASH "40007c0623210742000ebc58df6f5343e668b03a"
#define LOADED_FOR_RED                                                                             \
    {                                                                                              \
        CONTENTS_LOADED, .build = { "aa", .payload_sha256 = "build-1" }, .afu_id = "aa",           \
                         .tenant = "red"                                                           \
    }
#define LOADED_AOCX                                                                                \
    {                                                                                              \
        CONTENTS_LOADED, .build = { AOCX_HASH, .payload_sha256 = "build-1" }, .afu_id = "cc"       \
    }

static const struct contents_case {
    const char *name;
    struct contents contents;
    struct load_question question;
    enum load_reason expected;
} cases[] = {
    { "a preprogrammed card with no file is believed",
      { .state = CONTENTS_FOUND },
      { "aa", { "aa", .payload_sha256 = "" }, "red", false, false },
      LOAD_NOT_NEEDED },
    { "with a file, it is not taken for that build",
      { .state = CONTENTS_FOUND },
      { "aa", { "aa", .payload_sha256 = "build-1" }, "red", true, false },
      LOAD_UNKNOWN_BUILD },
    { "even where teams trust each other",
      { .state = CONTENTS_FOUND },
      { "aa", { "aa", .payload_sha256 = "build-1" }, NULL, true, false },
      LOAD_UNKNOWN_BUILD },
    { "nor for a file that cannot be read",
      { .state = CONTENTS_FOUND, .tenant = "red" },
      { "aa", { "aa", .payload_sha256 = "" }, "red", true, false },
      LOAD_UNKNOWN_BUILD },
    { "a preprogrammed card with no file stays with its namespace",
      { .state = CONTENTS_FOUND, .tenant = "red" },
      { "aa", { "aa", .payload_sha256 = "" }, "red", false, false },
      LOAD_NOT_NEEDED },
    { "and passes to no other",
      { .state = CONTENTS_FOUND, .tenant = "red" },
      { "aa", { "aa", .payload_sha256 = "" }, "blue", false, false },
      LOAD_OTHER_NAMESPACE },
    { "a function that someone else has loaded over our fresh one",
      { CONTENTS_LOADED, .build = { "aa", .payload_sha256 = "build-1" }, .afu_id = "aa" },
      { "bb", { "bb", .payload_sha256 = "build-1" }, "red", true, false },
      LOAD_UNKNOWN_BUILD },
    { "a preprogrammed card, where a build is declared",
      { .state = CONTENTS_FOUND },
      { "aa", { "aa", .payload_sha256 = "" }, "red", false, true },
      LOAD_UNKNOWN_BUILD },
    { "the declared build",
      LOADED_FOR_RED,
      { "aa", { "aa", .payload_sha256 = "build-1" }, "red", true, true },
      LOAD_NOT_NEEDED },
    { "another function",
      LOADED_FOR_RED,
      { "aa", { "bb", .payload_sha256 = "" }, "red", true, false },
      LOAD_OTHER_FUNCTION },
    { "the same build",
      LOADED_FOR_RED,
      { "aa", { "aa", .payload_sha256 = "build-1" }, "red", true, false },
      LOAD_NOT_NEEDED },
    { "a file that has gone",
      LOADED_FOR_RED,
      { "aa", { "aa", .payload_sha256 = "" }, "red", false, false },
      LOAD_NOT_NEEDED },
    { "a new build",
      LOADED_FOR_RED,
      { "aa", { "aa", .payload_sha256 = "build-2" }, "red", true, false },
      LOAD_REBUILT },
    { "another namespace",
      LOADED_FOR_RED,
      { "aa", { "aa", .payload_sha256 = "build-1" }, "blue", true, false },
      LOAD_OTHER_NAMESPACE },
    { "another namespace, where teams trust each other",
      LOADED_FOR_RED,
      { "aa", { "aa", .payload_sha256 = "build-1" }, NULL, true, false },
      LOAD_NOT_NEEDED },
    { "someone else has loaded the card",
      LOADED_FOR_RED,
      { "bb", { "aa", .payload_sha256 = "build-1" }, "red", true, false },
      LOAD_OTHER_FUNCTION },
    { "an AFU ID that a pod may have forged",
      { .state = CONTENTS_UNKNOWN },
      { "aa", { "aa", .payload_sha256 = "build-1" }, NULL, true, false },
      LOAD_UNTRUSTED },
    { "an AOCX that we loaded",
      LOADED_AOCX,
      { "cc", { AOCX_HASH, .payload_sha256 = "build-1" }, "red", true, false },
      LOAD_NOT_NEEDED },
    { "an AOCX with no record",
      { .state = CONTENTS_FOUND },
      { "cc", { AOCX_HASH, .payload_sha256 = "build-1" }, "red", true, false },
      LOAD_OTHER_FUNCTION },
    { "a GBS that shares its AFU ID with the loaded AOCX",
      LOADED_AOCX,
      { "cc", { "cc", .payload_sha256 = "build-2" }, "red", true, false },
      LOAD_OTHER_FUNCTION },
};

static void check_case(void **state)
{
    const struct contents_case *test = *state;

    assert_int_equal(contents_load_reason(&test->contents, &test->question), test->expected);
}

int main(void)
{
    struct CMUnitTest tests[ARRAY_SIZE(cases)];

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        tests[i] = (struct CMUnitTest){ cases[i].name, check_case, NULL, NULL, (void *)&cases[i] };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
