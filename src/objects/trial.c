#include <kubefpga/objects/trial.h>

#include <kubefpga/base/text.h>

static const char *const names[] = {
    [TRIAL_NONE] = "",           [TRIAL_ACCEPTED] = "Accepted", [TRIAL_LOADING] = "Loading",
    [TRIAL_PASSED] = "Passed",   [TRIAL_DECLINED] = "Declined", [TRIAL_FAILED] = "Failed",
    [TRIAL_REFUSED] = "Refused",
};

const char *trial_state_name(enum trial_state state)
{
    return names[state];
}

enum trial_state trial_state_parse(const char *name)
{
    for (size_t state = 0; state < ARRAY_SIZE(names); state++) {
        if (text_equal(name, names[state]))
            return (enum trial_state)state;
    }
    return TRIAL_NONE;
}
