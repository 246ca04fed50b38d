#include <kubefpga/bitstream/signature.h>

#include "../base/scratch.h"

#include <kubefpga/base/text.h>

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

/* Made by cosign 3.0.4 with generate-key-pair and sign-blob, over the text "a bitstream". */
#define DIGEST "d5a3bdbb81abdd76ab0e04347781682904196be49f494b80add3027fd24ada62"
#define KEY_BODY                                                                                   \
    "MFkwEwYHKoZIzj0CAQYIKoZIzj0DAQcDQgAEgMbP5YH6dqMHTPWpHZ3mJzAFLmek\n"                           \
    "9Ow8KTuBc9beGyONEZsoF+5K6vq/A6Uu2/sQQrJLSgaAvEscDAWn8XioOA==\n"
#define SIGNATURE                                                                                  \
    "MEYCIQC0fzgVhJA0vlD5AHdVaXoeRCBfZkdUWuMOqFWEWPsWeQIhAPgMakbcZej2iDhcEIyut/jjuV/yCDwtJF5RnY/m" \
    "kg8x"
#define BUNDLE                                                                                     \
    "{\"mediaType\":\"application/vnd.dev.sigstore.bundle.v0.3+json\", \"messageSignature\":{"     \
    "\"signature\":\"MEUCICm/6wyL3/YxBfUCmcgEuRM3ne+jSZKpDLgRq1lCAWuJAiEAo6IJLg/pDzGZ5dYBB9KnsNap" \
    "RkVR2DudBNWBr0a1H3Y=\"}}"

#define PEM(label, body) "-----BEGIN " label "-----\n" body "-----END " label "-----\n"
#define KEY PEM("PUBLIC KEY", KEY_BODY)
#define OTHER_KEY                                                                                  \
    PEM("PUBLIC KEY", "MFkwEwYHKoZIzj0CAQYIKoZIzj0DAQcDQgAEujddV35s2i3+rtZ75wvtQWDx/GIj\n"         \
                      "znpI76yR3CBQfepxnjism9fuDVB3sXAhv7oJ6tFzKKBz7UylAab9pesv3A==\n")
#define P384_KEY                                                                                   \
    PEM("PUBLIC KEY", "MHYwEAYHKoZIzj0CAQYFK4EEACIDYgAEZxpXgFWrSdu+JgHFh7ODkNI0IHh4J5dH\n"         \
                      "wbZmouV7KhgDgEkSpXOwiULUds/W0oH2njsCe1hHgtRffOL9NM9ApAIrK2vRNHoz\n"         \
                      "B1Tf3aVKgULD3ofTW2GMglhTbQlO7Xk3\n")

static void only_the_signer_and_the_signed_file_verify(void **state)
{
    static const struct {
        const char *keys;
        const char *signature;
        const char *sha256;
        bool valid;
    } cases[] = {
        { KEY, SIGNATURE, DIGEST, true },
        { KEY, " " SIGNATURE "\r\n", DIGEST, true },
        { KEY, BUNDLE, DIGEST, true },
        { KEY, "{\"base64Signature\": \"" SIGNATURE "\"}", DIGEST, true },
        { "# the old key\n" OTHER_KEY "\n" KEY "\n", SIGNATURE, DIGEST, true },
        { KEY OTHER_KEY, SIGNATURE, DIGEST, true },
        { OTHER_KEY "\n\xef\xbb\xbf" KEY, SIGNATURE, DIGEST, true },
        { OTHER_KEY "  -----BEGIN PUBLIC KEY-----\r\n  " KEY_BODY "\t-----END PUBLIC KEY-----",
          SIGNATURE, DIGEST, true },
        { OTHER_KEY "# " KEY, SIGNATURE, DIGEST, false },
        { OTHER_KEY, SIGNATURE, DIGEST, false },
        { KEY, SIGNATURE, "e5a3bdbb81abdd76ab0e04347781682904196be49f494b80add3027fd24ada62",
          false },
        { KEY, SIGNATURE, DIGEST "00", false },
        { KEY, SIGNATURE, "", false },
        { KEY, "MAYCAQACAQA=", DIGEST, false }, /* r and s are 0 */
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct signature signature;
        struct error err = { 0 };

        scratch_write("keys", cases[i].keys);
        scratch_write("signature", cases[i].signature);

        AUTO(signature_keys_free) struct signature_keys *keys = signature_keys_read("keys", &err);
        if (!keys || signature_read("signature", &signature, &err) < 0)
            fail_msg("case %zu: %s", i, err.text);
        assert_int_equal(signature_verify(keys, &signature, cases[i].sha256), cases[i].valid);
    }
}

static void other_texts_are_no_signature(void **state)
{
    static const char *const texts[] = {
        "", "\n", "AAAA", "{}", "[]", "MEYCIQC0fzgV", "MAYCAQACAQAA", SIGNATURE SIGNATURE, KEY,
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
        struct signature signature;
        struct error err = { 0 };

        assert_int_equal(signature_parse(texts[i], strlen(texts[i]), &signature, &err), -1);
    }
}

static void one_bad_key_refuses_the_file(void **state)
{
    static const char *const cases[][2] = {
        { "", "keys holds no public key in PEM" },
        { KEY_BODY, "keys holds no public key in PEM" },
        { KEY P384_KEY, "keys: key 2 is not an ECDSA P-256 key" },
        { PEM("PUBLIC KEY", "AAAA\n") KEY, "keys: key 1 is damaged" },
        { KEY "-----BEGIN PUBLIC KEY-----\n" KEY_BODY, "keys: key 2 is damaged" },
        { PEM("CERTIFICATE", KEY_BODY),
          "keys: key 1 is labelled \"CERTIFICATE\", not \"PUBLIC KEY\"" },
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct error err = { 0 };

        scratch_write("keys", cases[i][0]);
        assert_null(signature_keys_read("keys", &err));
        assert_string_equal(err.text, cases[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_the_signer_and_the_signed_file_verify),
        cmocka_unit_test(other_texts_are_no_signature),
        cmocka_unit_test(one_bad_key_refuses_the_file),
    };

    return cmocka_run_group_tests(tests, scratch_enter, scratch_leave);
}
