/* Each row is a story of one port, and the states that it ends in. */
#include <kubefpga/port/step.h>

#include <kubefpga/base/text.h>
#include <kubefpga/mapping/resource.h>
#include <kubefpga/port/stored.h>

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define ID "0000:05:00.0-0"
#define INTERFACE "69528db6eb31577a8c3668f9faa081f6"
#define OLD_AFU "11111111111111111111111111111111"
#define NEW_AFU "22222222222222222222222222222222"

enum act {
    END,
    SCAN,
    SCAN_LOADED, /* shows the function that a job loads */
    SCAN_FAULTY,
    SCAN_DISABLED,
    SCAN_FATAL,
    SCAN_RESET_BY_HAND,
    SCAN_BUSY,
    SCAN_HAND_LOAD_BEGUN,
    SCAN_HAND_LOAD_DONE,
    SCAN_NO_IOMMU,
    SCAN_UNCALIBRATED,
    SCAN_REGROUPED,
    VANISH,
    SURVEY,       /* finds no holder */
    SURVEY_BLIND, /* can read none of kubelet's records */
    SURVEY_HELD,
    SURVEY_FOREIGN,
    WAIT, /* for longer than any grace */
    WAIT_AN_HOUR,
    HIDING, /* the port hides its function from now on */
    AUTO_RESET,
    MODE_AF,
    MODE_WHOLE,
    CRASH,
    LOSE_STATE,
    STOP,

    RESERVE,
    CLAIM,
    LATE_CLAIM, /* by a call that began before the last act */
    ADVANCE,

    /* The FpgaDevice has: */
    NOTHING,
    CORDON,
    GRANT,
    CARD_GRANT, /* of no function */
    OTHERS_GRANT,
    REFUSAL,
    POOL,
    UNTRIED_POOL,
    TRIAL_ORDER,
    TRIAL_ANSWER, /* beside the order */
    TRIAL_CUT_SHORT,
    FENCE,
    LAST_NAMESPACE,
    OTHER_NAMESPACE,
    BLAMED_BUILD,

    /* The job: */
    ASK_LEAVE,
    JOB_OK,
    JOB_LOADED,
    JOB_BLAMES_FILE,
    JOB_BLAMES_NOTHING,
    JOB_FAILS,
    JOB_FINDS_PORT_OPEN,
    JOB_AWAITS_FILE,
    JOB_AWAITS_TRIAL,
    JOB_MUST_MOVE,
    JOB_READS_FUNCTION,
    JOB_FINDS_SILENCE,
};

#define OFFERED SCAN, SURVEY
#define GRANTED OFFERED, RESERVE, CLAIM, GRANT
#define LOADING GRANTED, ADVANCE, ASK_LEAVE
#define HANDED_OVER JOB_LOADED, ADVANCE
#define START LAST_NAMESPACE, ADVANCE
#define STARTED LOADING, HANDED_OVER, START
#define USABLE OFFERED, NOTHING
#define LEAVING USABLE, MODE_AF, SURVEY, JOB_OK
#define WHOLE_STARTED MODE_WHOLE, GRANTED, ADVANCE, JOB_OK, ADVANCE, START
#define RESETTING SCAN_DISABLED, SURVEY, WAIT, SURVEY
#define RESETTING_FOR_POD SCAN_DISABLED, SURVEY_HELD, WAIT, SURVEY_HELD
#define RESET_THRICE                                                                               \
    AUTO_RESET, OFFERED, RESETTING, JOB_OK, RESETTING, JOB_OK, RESETTING, WAIT, SURVEY, JOB_OK
#define TRY_AGAIN SCAN_DISABLED, SCAN, CLAIM, ADVANCE, ASK_LEAVE
#define TRYING OFFERED, TRIAL_ORDER, TRIAL_ANSWER, SURVEY, ASK_LEAVE
#define CORDONED USABLE, CORDON, SURVEY, FENCE, WAIT, SURVEY
#define HIDDEN_STARTED                                                                             \
    HIDING, OFFERED, JOB_READS_FUNCTION, RESERVE, CLAIM, GRANT, ADVANCE, ASK_LEAVE, HANDED_OVER,   \
        START
#define SILENT AUTO_RESET, HIDING, OFFERED, JOB_FINDS_SILENCE, SURVEY, WAIT, SURVEY, JOB_OK, OFFERED
#define CARD_OF_OTHERS                                                                             \
    HIDING, MODE_WHOLE, OFFERED, JOB_FINDS_PORT_OPEN, SURVEY, WAIT, OTHER_NAMESPACE, RESERVE,      \
        CLAIM, CARD_GRANT, ADVANCE

/* clang-format off */
static const struct story {
    const char *name;
    enum act acts[32];
    struct {
        enum holder_state holder;
        enum job_state job;
        enum offer_state offer;
        enum contents_state contents;
        enum reason refused; /* the last act */
        bool may_start;
        bool named_for_function;
        bool unnamed;
        enum cordon_state cordon;
        enum harm harm;
        enum reset_state reset;
        enum trial_state trial;
        bool stays_on_offer; /* though it is unhealthy */
        const char *tenant; /* if it matters */
    } want;
} stories[] = {
    { "nothing is named before the front end reports", { SCAN }, { .unnamed = true } },
    { "nor while it cannot tell", { SCAN, SURVEY_BLIND }, { .unnamed = true } },
    { "an idle port is offered", { OFFERED }, { .offer = OFFER_STEADY } },
    { "another plugin's pod withholds it", { OFFERED, SURVEY_FOREIGN }, { .offer = OFFER_WITHHELD } },
    { "a port without an IOMMU gets no name", { SCAN_NO_IOMMU, SURVEY }, { .unnamed = true } },
    { "and no new pod under the one that it had", { STARTED, SCAN_NO_IOMMU, RESERVE },
      { HOLDER_GRANTED, .refused = REASON_NOT_OFFERED, .harm = HARM_WRONG_FUNCTION } },
    { "an unnamed port cannot be reserved", { SCAN, RESERVE },
      { .refused = REASON_NOT_OFFERED, .unnamed = true } },
    { "nor one that has vanished", { GRANTED, CRASH, VANISH, RESERVE },
      { HOLDER_GRANTED, .refused = REASON_MISSING } },
    { "a reservation holds it", { OFFERED, RESERVE }, { HOLDER_RESERVED, .offer = OFFER_STEADY } },

    { "a claim waits for its answer", { OFFERED, RESERVE, CLAIM, ADVANCE },
      { HOLDER_CLAIMED, .refused = REASON_CLAIM_UNANSWERED } },
    { "another pod's grant is none", { OFFERED, RESERVE, CLAIM, OTHERS_GRANT },
      { HOLDER_CLAIMED, .offer = OFFER_STEADY } },
    { "a refusal ends the attempt", { OFFERED, RESERVE, CLAIM, REFUSAL, ADVANCE },
      { HOLDER_REFUSED, .refused = REASON_CLAIM_REFUSED } },
    { "the next attempt asks again", { OFFERED, RESERVE, CLAIM, REFUSAL, CLAIM },
      { HOLDER_CLAIMED, .offer = OFFER_STEADY } },
    { "a call that a new pod has overtaken claims nothing", { OFFERED, RESERVE, LATE_CLAIM },
      { HOLDER_RESERVED, .refused = REASON_NOT_OFFERED } },
    { "mode af needs a grant too", { MODE_AF, OFFERED, RESERVE, CLAIM, ADVANCE },
      { HOLDER_CLAIMED, .refused = REASON_CLAIM_UNANSWERED, .named_for_function = true } },
    { "a grant alone begins no job", { GRANTED }, { HOLDER_GRANTED, .offer = OFFER_STEADY } },
    { "a grant outlasts the agent", { GRANTED, CRASH }, { HOLDER_GRANTED, .offer = OFFER_STEADY } },

    { "a second attempt joins the load", { LOADING, CLAIM, ADVANCE },
      { HOLDER_PREPARING, JOB_LOADING, .refused = REASON_LOADING } },
    { "the FpgaDevice must hear of a new namespace", { LOADING, HANDED_OVER, ADVANCE },
      { HOLDER_READY, .contents = CONTENTS_LOADED, .refused = REASON_CLAIM_UNANSWERED } },
    { "the container starts after that", { STARTED },
      { HOLDER_READY, JOB_NONE, OFFER_STEADY, CONTENTS_LOADED, .may_start = true } },
    { "a restart is checked again", { STARTED, CLAIM, ADVANCE },
      { HOLDER_PREPARING, JOB_CHECKING, .contents = CONTENTS_LOADED } },
    { "the pod's end frees the port", { STARTED, SURVEY },
      { HOLDER_FREE, JOB_NONE, .contents = CONTENTS_LOADED } },
    { "a download is waited for", { GRANTED, ADVANCE, JOB_AWAITS_FILE, ADVANCE },
      { HOLDER_FAILED, .refused = REASON_BITSTREAM_AWAITED } },
    { "and looked at again", { GRANTED, ADVANCE, JOB_AWAITS_FILE, SURVEY_HELD, ADVANCE },
      { HOLDER_PREPARING, JOB_CHECKING, .offer = OFFER_STEADY } },
    { "no load for a pod that has gone", { GRANTED, ADVANCE, SURVEY, ASK_LEAVE },
      { HOLDER_FREE, JOB_CHECKING, .refused = REASON_PORT_IN_USE } },
    { "a stopping agent begins nothing", { GRANTED, STOP, ADVANCE },
      { HOLDER_GRANTED, .refused = REASON_AGENT_RESTARTING } },

    { "a crash in a load leaves the contents unknown", { LOADING, CRASH },
      { HOLDER_GRANTED, JOB_NONE, .contents = CONTENTS_UNKNOWN } },
    { "and so does a pod with the whole card", { MODE_WHOLE, GRANTED, ADVANCE, JOB_OK, ADVANCE, START },
      { HOLDER_READY, JOB_NONE, OFFER_STEADY, CONTENTS_UNKNOWN, .may_start = true } },
    { "a card that vanishes may come back with any build", { STARTED, VANISH },
      { HOLDER_GRANTED, JOB_NONE, .contents = CONTENTS_FOUND } },
    { "even while no agent runs", { STARTED, CRASH, VANISH },
      { HOLDER_GRANTED, JOB_NONE, .contents = CONTENTS_FOUND } },
    { "so may a port that was seen busy", { STARTED, SURVEY, SCAN_BUSY },
      { .contents = CONTENTS_FOUND } },
    { "or with another function", { STARTED, SURVEY, SCAN }, { .contents = CONTENTS_FOUND } },
    { "a load by hand that does not end leaves it unknown", { OFFERED, SCAN_HAND_LOAD_BEGUN },
      { .contents = CONTENTS_UNKNOWN } },
    { "one that succeeds mends that", { OFFERED, SCAN_HAND_LOAD_BEGUN, CRASH, SCAN_HAND_LOAD_DONE },
      { .contents = CONTENTS_FOUND } },
    { "and frees the port for another namespace, also if that one's pod comes before the scan",
      { STARTED, SURVEY, RESERVE, SCAN_HAND_LOAD_DONE }, { HOLDER_RESERVED, .tenant = "" } },
    { "but not under a running pod", { STARTED, SCAN_HAND_LOAD_DONE },
      { HOLDER_GRANTED, .harm = HARM_LOADED_BY_HAND, .tenant = "team" } },
    { "nor does it mend one whose pod has the whole card",
      { MODE_WHOLE, GRANTED, ADVANCE, JOB_OK, ADVANCE, START, SCAN_HAND_LOAD_DONE },
      { HOLDER_GRANTED, .contents = CONTENTS_UNKNOWN, .harm = HARM_LOADED_BY_HAND } },
    { "a check that this has overtaken is repeated", { STARTED, CLAIM, ADVANCE, SCAN_BUSY, JOB_OK },
      { HOLDER_PREPARING, JOB_CHECKING, .contents = CONTENTS_FOUND } },
    { "without its state, the agent takes up a held port", { STARTED, LOSE_STATE, SCAN, SURVEY_HELD },
      { HOLDER_RESERVED, JOB_NONE, .contents = CONTENTS_FOUND } },
    { "a guess that is not the node's mode is for no new pod", { MODE_WHOLE, SCAN, SURVEY_HELD, RESERVE },
      { HOLDER_RESERVED, .refused = REASON_NOT_OFFERED } },
    { "and goes without a move", { MODE_WHOLE, SCAN, SURVEY_HELD, SURVEY, JOB_OK, RESERVE, CLAIM, GRANT,
                                   ADVANCE, JOB_OK, ADVANCE, START },
      { HOLDER_READY, JOB_NONE, OFFER_STEADY, CONTENTS_UNKNOWN, .may_start = true } },
    { "a blamed build is not tried again", { LOADING, JOB_BLAMES_FILE, CLAIM, ADVANCE, ASK_LEAVE },
      { HOLDER_PREPARING, JOB_CHECKING, .contents = CONTENTS_UNKNOWN,
        .refused = REASON_BITSTREAM_REJECTED } },
    { "nor after a reboot", { OFFERED, BLAMED_BUILD, SCAN, RESERVE, CLAIM, GRANT, ADVANCE, ASK_LEAVE },
      { HOLDER_PREPARING, JOB_CHECKING, .refused = REASON_BITSTREAM_REJECTED } },

    { "a held port keeps its name", { GRANTED, MODE_AF, SURVEY_HELD },
      { HOLDER_GRANTED, .offer = OFFER_STEADY } },
    { "an idle one is probed first", { OFFERED, MODE_AF, SURVEY },
      { .job = JOB_PROBING, .offer = OFFER_STEADY } },
    { "and stays while it is open", { OFFERED, MODE_AF, SURVEY, JOB_FINDS_PORT_OPEN },
      { .offer = OFFER_STEADY } },
    { "then it waits for the taint", { LEAVING, FENCE, SURVEY, JOB_OK }, { .offer = OFFER_LEAVING } },
    { "and takes its new name", { LEAVING, FENCE, WAIT, SURVEY, JOB_OK },
      { .named_for_function = true } },
    { "unless a pod came meanwhile", { LEAVING, FENCE, WAIT, SURVEY, RESERVE, JOB_OK },
      { HOLDER_RESERVED, .offer = OFFER_STEADY } },
    { "a new mode does without a controller", { LEAVING, WAIT, SURVEY, JOB_OK },
      { .named_for_function = true } },

    { "a cordon waits for the taint", { USABLE, CORDON, SURVEY, SURVEY }, { .cordon = CORDON_PENDING } },
    { "and for the pods on their way", { USABLE, CORDON, SURVEY, FENCE, SURVEY, RESERVE },
      { HOLDER_RESERVED, .cordon = CORDON_PENDING } },
    { "and is in force then", { CORDONED }, { .cordon = CORDON_IN_FORCE } },
    { "also without a controller", { USABLE, CORDON, SURVEY, WAIT, SURVEY }, { .cordon = CORDON_IN_FORCE } },
    { "and at once on a port that nobody counts on", { USABLE, SCAN_FAULTY, CORDON, SURVEY },
      { .cordon = CORDON_IN_FORCE } },
    { "it outlasts the agent", { CORDONED, CRASH, OFFERED }, { .cordon = CORDON_IN_FORCE } },
    { "and a reboot", { CORDONED, LOSE_STATE, OFFERED, CORDON }, { .cordon = CORDON_IN_FORCE } },
    { "but not its FpgaDevice's word", { CORDONED, NOTHING }, { .cordon = CORDON_NONE } },
    { "no pool loads a cordoned card", { USABLE, CORDON, POOL, SURVEY }, { .cordon = CORDON_PENDING } },
    { "even if it had begun", { OFFERED, POOL, SURVEY, CORDON, ASK_LEAVE },
      { .job = JOB_CHECKING, .refused = REASON_NOT_OFFERED, .cordon = CORDON_PENDING } },
    { "its pod's container restarts",
      { STARTED, CORDON, SURVEY_HELD, WAIT, SURVEY_HELD, CLAIM, ADVANCE, JOB_OK, ADVANCE, ADVANCE },
      { HOLDER_READY, .contents = CONTENTS_LOADED, .may_start = true, .cordon = CORDON_IN_FORCE } },

    { "a port that holds its grant is intact", { STARTED, SCAN_LOADED, CRASH, SCAN_LOADED },
      { HOLDER_GRANTED, .contents = CONTENTS_LOADED } },
    { "another function is harm", { STARTED, SCAN }, { HOLDER_GRANTED, .harm = HARM_WRONG_FUNCTION } },
    { "also if it came while no agent ran", { STARTED, CRASH, SCAN },
      { HOLDER_GRANTED, .harm = HARM_WRONG_FUNCTION } },
    { "which stands, whatever the port shows later", { STARTED, SCAN, CRASH, SCAN_LOADED },
      { HOLDER_GRANTED, .harm = HARM_WRONG_FUNCTION } },
    { "until the pod ends", { STARTED, SCAN, SURVEY }, { .harm = HARM_NONE } },
    { "or its container starts on the function again",
      { STARTED, SCAN, CLAIM, ADVANCE, ASK_LEAVE, HANDED_OVER, ADVANCE },
      { HOLDER_READY, .contents = CONTENTS_LOADED, .may_start = true } },
    { "a pod that has not started takes none", { GRANTED, SCAN_LOADED, SCAN },
      { HOLDER_GRANTED, .harm = HARM_NONE } },
    { "a fault that passes is none", { STARTED, SCAN_FAULTY, SCAN_LOADED, WAIT, SCAN_FAULTY },
      { HOLDER_READY, .contents = CONTENTS_LOADED } },
    { "one that lasts is", { STARTED, SCAN_FAULTY, WAIT, SCAN_FAULTY },
      { HOLDER_READY, .contents = CONTENTS_LOADED, .harm = HARM_FAULTY } },
    { "until the port works again", { STARTED, SCAN_FAULTY, WAIT, SCAN_FAULTY, SCAN_LOADED },
      { HOLDER_READY, .contents = CONTENTS_LOADED } },
    { "a card that has been gone is not trusted again", { STARTED, VANISH, WAIT, VANISH, SCAN_LOADED },
      { HOLDER_GRANTED, .harm = HARM_MISSING } },
    { "a pod with the whole card loads what it likes",
      { WHOLE_STARTED, SCAN_BUSY, WAIT, SCAN_BUSY, SCAN_LOADED, SCAN },
      { HOLDER_READY, .contents = CONTENTS_UNKNOWN } },
    { "but needs the card", { WHOLE_STARTED, VANISH },
      { HOLDER_GRANTED, .contents = CONTENTS_UNKNOWN, .harm = HARM_MISSING } },
    { "after a reboot a blank port is no harm", { STARTED, LOSE_STATE, SCAN, SURVEY_HELD, GRANT, SCAN },
      { HOLDER_GRANTED, .harm = HARM_NONE } },
    { "but one that is seen to hold its grant is watched again",
      { STARTED, LOSE_STATE, SCAN_LOADED, SURVEY_HELD, GRANT, SCAN_LOADED, SCAN },
      { HOLDER_GRANTED, .harm = HARM_WRONG_FUNCTION } },

    { "a disabled port stays so unless the agent may reset", { OFFERED, RESETTING }, { .reset = RESET_NONE } },
    { "a reset comes after a pause", { AUTO_RESET, OFFERED, SCAN_DISABLED, SURVEY, SURVEY },
      { .reset = RESET_DUE } },
    { "and is a job", { AUTO_RESET, OFFERED, RESETTING }, { .job = JOB_RESETTING, .reset = RESET_RUNNING } },
    { "which no scan disturbs", { AUTO_RESET, OFFERED, RESETTING, VANISH, SCAN, SURVEY },
      { .job = JOB_RESETTING, .reset = RESET_RUNNING } },
    { "but the next one ends", { AUTO_RESET, OFFERED, RESETTING, JOB_OK, SCAN }, { .job = JOB_NONE } },
    { "no reset for a fault that none mends", { AUTO_RESET, OFFERED, SCAN_FAULTY, SURVEY, WAIT, SURVEY },
      { .reset = RESET_NONE } },
    { "nor under a running container", { AUTO_RESET, STARTED, RESETTING_FOR_POD },
      { HOLDER_GRANTED, .reset = RESET_DUE } },
    { "nor under a pod of which nothing is known", { AUTO_RESET, STARTED, LOSE_STATE, RESETTING_FOR_POD },
      { HOLDER_RESERVED, .reset = RESET_DUE } },
    { "nor while that cannot be told", { AUTO_RESET, OFFERED, SCAN_DISABLED, SURVEY, WAIT, SURVEY_BLIND },
      { .reset = RESET_DUE } },
    { "nor on a cordoned card", { AUTO_RESET, CORDONED, RESETTING },
      { .cordon = CORDON_IN_FORCE, .reset = RESET_DUE } },
    { "nor beside another plugin", { AUTO_RESET, OFFERED, SCAN_DISABLED, SURVEY, WAIT, SURVEY_FOREIGN },
      { .offer = OFFER_WITHHELD, .reset = RESET_DUE } },
    { "but once that container has ended", { AUTO_RESET, STARTED, CLAIM, RESETTING_FOR_POD },
      { HOLDER_GRANTED, JOB_RESETTING, .reset = RESET_RUNNING } },
    { "or has yet to start", { AUTO_RESET, OFFERED, RESERVE, RESETTING_FOR_POD },
      { HOLDER_RESERVED, JOB_RESETTING, .reset = RESET_RUNNING } },
    { "a start waits for the reset", { AUTO_RESET, GRANTED, SCAN_DISABLED, SURVEY_HELD, ADVANCE, ADVANCE },
      { HOLDER_PREPARING, .refused = REASON_LOADING, .reset = RESET_DUE } },
    { "and goes on after it", { AUTO_RESET, GRANTED, RESETTING_FOR_POD, ADVANCE, JOB_OK, SCAN, SURVEY_HELD },
      { HOLDER_PREPARING, JOB_CHECKING, .reset = RESET_NONE } },
    { "or is told that none comes", { GRANTED, SCAN_DISABLED, ADVANCE, ADVANCE },
      { HOLDER_FAILED, .refused = REASON_UNHEALTHY } },
    { "a fatal error outlasts its register, and the agent",
      { GRANTED, SCAN_FATAL, CRASH, SCAN, SURVEY_HELD, ADVANCE, ADVANCE },
      { HOLDER_FAILED, .refused = REASON_UNHEALTHY } },
    { "but not a reset",
      { AUTO_RESET, OFFERED, SCAN_FATAL, SURVEY, WAIT, SURVEY, JOB_OK, SCAN, SURVEY }, { .reset = RESET_NONE } },
    { "nor one by hand", { AUTO_RESET, OFFERED, SCAN_FATAL, SCAN_RESET_BY_HAND, SURVEY },
      { .reset = RESET_NONE } },
    { "a failed load is reset even if the port answers",
      { AUTO_RESET, LOADING, JOB_BLAMES_FILE, SURVEY_HELD, WAIT, SURVEY_HELD },
      { HOLDER_FAILED, JOB_RESETTING, .contents = CONTENTS_UNKNOWN, .reset = RESET_RUNNING } },
    { "a port that stays busy is, however often its pod tries",
      { AUTO_RESET, GRANTED, SCAN_BUSY, ADVANCE, SCAN_BUSY, JOB_FAILS, WAIT_AN_HOUR, SCAN_BUSY, SURVEY_HELD },
      { HOLDER_FAILED, .reset = RESET_DUE } },
    { "a reset that a crash cut short is finished",
      { AUTO_RESET, OFFERED, RESETTING, CRASH, VANISH, SURVEY, WAIT, SURVEY },
      { .job = JOB_RESETTING, .reset = RESET_RUNNING } },
    { "the third pause is longer than a grace",
      { AUTO_RESET, OFFERED, RESETTING, JOB_OK, RESETTING, JOB_OK, RESETTING }, { .reset = RESET_DUE } },
    { "there is no fourth reset", { RESET_THRICE, RESETTING }, { .reset = RESET_GIVEN_UP } },
    { "nor from a new agent", { RESET_THRICE, CRASH, RESETTING }, { .reset = RESET_GIVEN_UP } },
    { "giving up is for good", { RESET_THRICE, RESETTING, CRASH, WAIT_AN_HOUR, RESETTING },
      { .reset = RESET_GIVEN_UP } },
    { "unless a person resets the card", { RESET_THRICE, RESETTING, SCAN_RESET_BY_HAND, RESETTING },
      { .job = JOB_RESETTING, .reset = RESET_RUNNING } },
    { "resets of an earlier hour do not count", { RESET_THRICE, SCAN, WAIT_AN_HOUR, RESETTING },
      { .job = JOB_RESETTING, .reset = RESET_RUNNING } },
    { "nor do those that found the card open",
      { AUTO_RESET, OFFERED, RESETTING, JOB_FINDS_PORT_OPEN, RESETTING, JOB_FINDS_PORT_OPEN, RESETTING,
        JOB_FINDS_PORT_OPEN, RESETTING },
      { .job = JOB_RESETTING, .reset = RESET_RUNNING } },
    { "a blamed build is not tried after the reset", { LOADING, JOB_BLAMES_FILE, TRY_AGAIN },
      { HOLDER_PREPARING, JOB_CHECKING, .contents = CONTENTS_UNKNOWN,
        .refused = REASON_BITSTREAM_REJECTED } },
    { "another is, once", { LOADING, JOB_BLAMES_NOTHING, TRY_AGAIN },
      { HOLDER_PREPARING, JOB_LOADING, .contents = CONTENTS_UNKNOWN } },
    { "but not twice", { LOADING, JOB_BLAMES_NOTHING, TRY_AGAIN, JOB_BLAMES_NOTHING, CRASH, TRY_AGAIN },
      { HOLDER_PREPARING, JOB_CHECKING, .contents = CONTENTS_UNKNOWN,
        .refused = REASON_BITSTREAM_REJECTED } },

    { "a pool loads an idle port", { OFFERED, POOL, SURVEY, ASK_LEAVE, JOB_LOADED },
      { .contents = CONTENTS_LOADED } },
    { "but not an untried build", { OFFERED, UNTRIED_POOL, SURVEY, ASK_LEAVE },
      { .job = JOB_CHECKING, .refused = REASON_BITSTREAM_UNTRIED } },
    { "nor once a pod has the port", { OFFERED, POOL, SURVEY, RESERVE, ASK_LEAVE },
      { HOLDER_RESERVED, JOB_CHECKING, .refused = REASON_PORT_IN_USE } },
    { "a claim's job follows the pool's",
      { OFFERED, POOL, SURVEY, ASK_LEAVE, RESERVE, CLAIM, GRANT, ADVANCE, JOB_LOADED },
      { HOLDER_PREPARING, JOB_CHECKING, .contents = CONTENTS_LOADED } },
    { "in mode af a pool's port must move first", { MODE_AF, OFFERED, POOL, SURVEY, ASK_LEAVE },
      { .job = JOB_CHECKING, .refused = REASON_WRONG_FUNCTION,
        .named_for_function = true } },
    { "and is loaded without a name",
      { MODE_AF, OFFERED, POOL, SURVEY, JOB_MUST_MOVE, SURVEY, JOB_OK, FENCE, WAIT, SURVEY, JOB_OK,
        ASK_LEAVE },
      { .job = JOB_LOADING, .unnamed = true } },

    { "a trial waits until its FpgaDevice shows the answer", { OFFERED, TRIAL_ORDER, SURVEY },
      { .trial = TRIAL_ACCEPTED } },
    { "then an idle port makes it", { TRYING, JOB_LOADED },
      { .contents = CONTENTS_LOADED, .trial = TRIAL_PASSED } },
    { "once", { TRYING, JOB_BLAMES_FILE, SCAN_DISABLED, SCAN, TRIAL_ANSWER, SURVEY },
      { .contents = CONTENTS_UNKNOWN, .trial = TRIAL_REFUSED } },
    { "an error that blames nothing is only a failure", { TRYING, JOB_BLAMES_NOTHING },
      { .contents = CONTENTS_UNKNOWN, .trial = TRIAL_FAILED } },
    { "so is a load that took the node down", { TRYING, LOSE_STATE, OFFERED, TRIAL_CUT_SHORT, SURVEY },
      { .trial = TRIAL_FAILED } },
    { "a load outlasts its order, and shows", { TRYING, NOTHING },
      { .job = JOB_LOADING, .trial = TRIAL_ACCEPTED } },
    { "the function that a failed trial has removed comes back",
      { SCAN_LOADED, SURVEY, TRIAL_ORDER, TRIAL_ANSWER, SURVEY, ASK_LEAVE, JOB_BLAMES_FILE, NOTHING, CRASH,
        SCAN_DISABLED, SCAN, SURVEY },
      { .job = JOB_CHECKING, .contents = CONTENTS_UNKNOWN } },
    { "a pod that is on its way to the card waits for the reset",
      { AUTO_RESET, TRYING, JOB_BLAMES_FILE, SCAN_DISABLED, RESERVE, CLAIM, GRANT, ADVANCE, ADVANCE },
      { HOLDER_PREPARING, .contents = CONTENTS_UNKNOWN, .refused = REASON_LOADING, .stays_on_offer = true } },
    { "a port under a pod declines", { STARTED, TRIAL_ORDER },
      { HOLDER_READY, .contents = CONTENTS_LOADED, .trial = TRIAL_DECLINED } },
    { "so does a card that has no reset left", { RESET_THRICE, SCAN, SURVEY, TRIAL_ORDER },
      { .trial = TRIAL_DECLINED } },
    { "for an hour", { RESET_THRICE, SCAN, WAIT_AN_HOUR, TRIAL_ORDER }, { .trial = TRIAL_ACCEPTED } },
    { "so does a cordoned one", { CORDONED, TRIAL_ORDER },
      { .cordon = CORDON_IN_FORCE, .trial = TRIAL_DECLINED } },
    { "a pod waits for a trial", { GRANTED, ADVANCE, JOB_AWAITS_TRIAL, ADVANCE },
      { HOLDER_FAILED, .refused = REASON_BITSTREAM_AWAITED } },
    { "and after its own has failed, for the card",
      { GRANTED, ADVANCE, JOB_AWAITS_TRIAL, TRIAL_ORDER, TRIAL_ANSWER, SURVEY_HELD, ADVANCE, ASK_LEAVE,
        JOB_BLAMES_FILE, ADVANCE },
      { HOLDER_FAILED, .contents = CONTENTS_UNKNOWN, .refused = REASON_BITSTREAM_AWAITED,
        .trial = TRIAL_REFUSED } },

    { "memory that failed its calibration stops a first start",
      { GRANTED, SCAN_UNCALIBRATED, ADVANCE, ADVANCE }, { HOLDER_FAILED, .refused = REASON_UNHEALTHY } },
    { "a hidden function is intact under its pod", { HIDDEN_STARTED, SCAN },
      { HOLDER_READY, .contents = CONTENTS_LOADED } },
    { "until its groups change", { HIDDEN_STARTED, SCAN_REGROUPED },
      { HOLDER_READY, .contents = CONTENTS_LOADED, .harm = HARM_RENAMED } },
    { "or another program's load is seen", { HIDDEN_STARTED, SCAN_BUSY, SCAN },
      { HOLDER_GRANTED, .harm = HARM_WRONG_FUNCTION } },
    { "a silent function gets a reset, and is read again", { SILENT }, { .job = JOB_PROBING } },
    { "if still silent, it gets no other", { SILENT, JOB_FINDS_SILENCE, OFFERED, WAIT, OFFERED },
      { .contents = CONTENTS_UNKNOWN } },
    { "nor from the next agent", { SILENT, JOB_FINDS_SILENCE, CRASH, OFFERED, JOB_FINDS_SILENCE, OFFERED },
      { .contents = CONTENTS_UNKNOWN } },
    { "but a load", { SILENT, JOB_FINDS_SILENCE, STARTED },
      { HOLDER_READY, .contents = CONTENTS_LOADED, .may_start = true } },
    { "one that has answered since gets a reset again",
      { SILENT, JOB_READS_FUNCTION, CRASH, OFFERED, JOB_FINDS_SILENCE, SURVEY }, { .reset = RESET_DUE } },
    { "a whole card is wiped for another namespace once its function is read",
      { CARD_OF_OTHERS, JOB_READS_FUNCTION }, { HOLDER_PREPARING, .job = JOB_CHECKING } },
    { "and refused while it is not", { CARD_OF_OTHERS, JOB_FINDS_PORT_OPEN, ADVANCE },
      { HOLDER_FAILED, .refused = REASON_UNHEALTHY } },
};
/* clang-format on */

/* All that an event may point to. */
struct stage {
    struct port_table table;
    int64_t now_ms;
    struct fpga_port seen;
    struct fpga_scan scan;
    struct hand_load hand_load;
    struct resource_name region;
    struct holder_report report;
    struct holder_survey survey;
    struct findings found;
    struct device *stored;
    bool cordoned;
    bool auto_reset;
};

static const struct claim claim = { { "team", "pod", .uid = "uid" }, "main", .devices = ID };

static json_t *describe_object(enum act act, const struct port *port, bool cordoned)
{
    json_t *answer = json_pack("{s:s, s:s, s:s}", "uid", act == OTHERS_GRANT ? "other" : "uid",
                               "container", "main", "claimedAt", port->claim.claimed_at);
    json_t *spec =
        json_pack("{s:{s:s, s:s}}", "function", "interfaceId", INTERFACE, "afuId", NEW_AFU);
    json_t *status = json_pack("{s:o}", "claim", answer);

    if (act == CARD_GRANT)
        json_object_del(json_object_get(spec, "function"), "afuId");
    if (act == OTHER_NAMESPACE)
        json_object_set_new(status, "lastNamespace", json_string("others"));
    if (act == GRANT || act == CARD_GRANT || act == OTHERS_GRANT || act == REFUSAL)
        json_object_set(spec, act == REFUSAL ? "refusal" : "grant", answer);
    if (act == POOL || act == UNTRIED_POOL || port->pool.proven_digests[0])
        json_object_set_new(spec, "pool",
                            json_pack("{s:s, s:s, s:[s*]}", "name", "pool", "afuId", NEW_AFU,
                                      "provenDigests", act == UNTRIED_POOL ? NULL : "digest"));
    if (act >= TRIAL_ORDER && act <= TRIAL_CUT_SHORT)
        json_object_set_new(spec, "trial",
                            json_pack("{s:s, s:s, s:s, s:s}", "id", "now", "afuId", NEW_AFU,
                                      "bitstream", "file", "sha256", "new"));
    if (act == TRIAL_ANSWER || act == TRIAL_CUT_SHORT)
        json_object_set_new(status, "trial",
                            json_pack("{s:s, s:s}", "id", "now", "state",
                                      act == TRIAL_ANSWER ? "Accepted" : "Loading"));
    json_object_set_new(spec, "cordoned", json_boolean(cordoned));
    if (act == FENCE)
        json_object_set_new(spec, "fence", json_pack("{s:s}", "request", port->move.request));
    if (act == LAST_NAMESPACE)
        json_object_set_new(status, "lastNamespace", json_string(claim.owner.namespace));
    if (act == BLAMED_BUILD)
        json_object_set_new(status, "failedBitstream",
                            json_pack("{s:s, s:s, s:b}", "storeId", NEW_AFU, "payloadSha256",
                                      "digest", "likelyCause", true));
    return json_pack("{s:{s:s}, s:o, s:o}", "metadata", "uid", "object", "spec", spec, "status",
                     status);
}

static struct findings describe_findings(enum act act, const struct port *port)
{
    static const enum reason failures[] = {
        [JOB_BLAMES_FILE] = REASON_LOAD_FAILED,
        [JOB_BLAMES_NOTHING] = REASON_LOAD_FAILED,
        [JOB_FAILS] = REASON_UNHEALTHY,
        [JOB_FINDS_PORT_OPEN] = REASON_PORT_IN_USE,
        [JOB_AWAITS_FILE] = REASON_BITSTREAM_AWAITED,
        [JOB_AWAITS_TRIAL] = REASON_BITSTREAM_UNTRIED,
        [JOB_MUST_MOVE] = REASON_WRONG_FUNCTION,
        [JOB_FINDS_SILENCE] = REASON_UNHEALTHY,
    };
    struct findings found = {
        .wanted.store_id = NEW_AFU,
        .is_trial = port->job.has_trial,
        .has_earlier = true,
        .failure = { failures[act], "why" },
    };

    if (act >= JOB_READS_FUNCTION)
        return (struct findings){ .afu_id = OLD_AFU,
                                  .read_hidden_function = act == JOB_READS_FUNCTION,
                                  .found_disabled = act == JOB_FINDS_SILENCE,
                                  .failure = found.failure };
    TEXT_COPY(found.afu_id, port->seen.afu_id);
    found.done[TASK_LOAD] = act == JOB_LOADED || found.failure.code == REASON_LOAD_FAILED;
    found.load_failure = act == JOB_BLAMES_FILE ? FPGA_LOAD_FILE_FAULT : FPGA_LOAD_CARD_FAULT;
    if (act != JOB_OK)
        found.file =
            (struct contents){ .build = { NEW_AFU, "digest", .sha256 = "new" }, .afu_id = NEW_AFU };
    return found;
}

static struct port_event describe_event(struct stage *stage, enum act act)
{
    if (act <= VANISH) {
        TEXT_COPY(stage->seen.afu_id, act == SCAN_LOADED || act == SCAN_FAULTY ? NEW_AFU : OLD_AFU);
        stage->seen.has_fatal_error = act == SCAN_FATAL;
        stage->seen.needs_reset = act == SCAN_DISABLED || act == SCAN_FATAL;
        stage->seen.healthy =
            act != SCAN_FAULTY && act != SCAN_UNCALIBRATED && !stage->seen.needs_reset;
        stage->seen.memory_has_failed = act == SCAN_UNCALIBRATED;
        stage->seen.function_count = stage->seen.hides_function;
        stage->seen.functions[0].group = act == SCAN_REGROUPED ? 8 : 7;
        if (stage->seen.hides_function)
            stage->seen.afu_id[0] = '\0';
        if (act == SCAN_RESET_BY_HAND)
            TEXT_COPY(stage->hand_load.reset_stamp, "reset");
        stage->seen.busy = act == SCAN_BUSY;
        stage->seen.iommu = act == SCAN_NO_IOMMU ? FPGA_IOMMU_IDENTITY : FPGA_IOMMU_TRANSLATING;
        stage->scan = (struct fpga_scan){ &stage->seen, .port_count = act != VANISH };
        if (act == SCAN_HAND_LOAD_BEGUN)
            stage->hand_load = (struct hand_load){ "begun", .succeeded = false };
        if (act == SCAN_HAND_LOAD_DONE)
            stage->hand_load = (struct hand_load){ "done", .succeeded = true };
        return (struct port_event){ PORT_SCANNED, .scan = &stage->scan,
                                    .hand_loads = &stage->hand_load };
    }
    if (act <= SURVEY_FOREIGN) {
        stage->report = (struct holder_report){ .id = ID };
        if (act == SURVEY_HELD) {
            stage->report.hold = (struct hold){ true, .owner = claim.owner };
            TEXT_COPY(stage->report.resource, stage->region.text);
        }
        TEXT_COPY(stage->report.withheld_because, act == SURVEY_FOREIGN ? "why" : "");
        stage->survey =
            (struct holder_survey){ &stage->report, 1, .complete = act != SURVEY_BLIND };
        return (struct port_event){ PORT_SURVEYED, .survey = &stage->survey };
    }
    if (act == MODE_AF || act == MODE_WHOLE)
        return (struct port_event){ PORT_MODE_SET,
                                    .mode = act == MODE_AF ? NODE_MODE_AF : NODE_MODE_REGIONDEVEL };
    if (act == STOP)
        return (struct port_event){ .kind = PORT_STOPPING };
    if (act <= ADVANCE)
        return (struct port_event){ act == RESERVE   ? PORT_RESERVED
                                    : act == ADVANCE ? PORT_ADVANCED
                                                     : PORT_CLAIMED,
                                    .claim = &claim };
    if (act <= BLAMED_BUILD) {
        stage->cordoned = act == CORDON || (stage->cordoned && act != NOTHING);

        json_auto_t *object = describe_object(act, stage->table.ports, stage->cordoned);
        device_free(stage->stored);
        stage->stored = device_from_json(object);
        return (struct port_event){ PORT_STORED, .id = ID, .stored = stage->stored };
    }
    stage->found = describe_findings(act, stage->table.ports);
    return (struct port_event){ act == ASK_LEAVE ? PORT_LOAD_WANTED : PORT_JOB_ENDED, .id = ID,
                                .findings = &stage->found };
}

static void restart(struct stage *stage, bool keeps_state)
{
    json_auto_t *saved = keeps_state ? port_table_to_json(&stage->table) : NULL;

    port_table_release(&stage->table);
    stage->table = (struct port_table){ "node", .reload_between_namespaces = true };
    port_table_restore(&stage->table, saved);
    stage->table.mode = stage->table.mode ?: NODE_MODE_REGION;
}

static void check_story(void **state)
{
    const struct story *story = *state;
    static const char *const ids[] = { ID };
    struct stage stage = {
        .seen = { .id = ID, .interface_id = INTERFACE, .afu_id = OLD_AFU, .healthy = true },
        .region = resource_region_name(INTERFACE),
    };
    struct error err = { 0 };
    bool may_start = false;

    restart(&stage, false);
    for (const enum act *act = story->acts; *act != END; act++) {
        struct port_effects effects = { 0 };

        assert_int_equal(err.code, REASON_NONE);
        stage.now_ms += *act == WAIT_AN_HOUR ? 3600000 : *act == WAIT ? 15000 : 1;
        if (*act == CRASH || *act == LOSE_STATE)
            restart(&stage, *act == CRASH);
        stage.table.auto_reset = stage.auto_reset |= *act == AUTO_RESET;
        stage.seen.hides_function |= *act == HIDING;
        if (*act == CRASH || *act == LOSE_STATE || (*act >= WAIT && *act <= AUTO_RESET))
            continue;

        const struct port *port = port_find(&stage.table, ID);
        const struct port_request request = { port && port->resource[0] ? port->resource
                                                                        : stage.region.text,
                                              ids, 1 };
        struct port_event event = describe_event(&stage, *act);
        event.request = &request;
        event.now_ms = event.wall_us = stage.now_ms;
        event.since = stage.table.version - (*act == LATE_CLAIM);
        if (port_step(&stage.table, &event, &effects, &err) == 0)
            err.code = REASON_NONE;
        may_start = effects.may_start;
        free(effects.items);
    }

    const struct port *port = stage.table.ports;
    assert_int_equal(port->holder, story->want.holder);
    assert_int_equal(port->job.state, story->want.job);
    assert_int_equal(port->offer, story->want.offer);
    assert_int_equal(port->contents.state, story->want.contents);
    assert_int_equal(err.code, story->want.refused);
    if (story->want.tenant)
        assert_string_equal(port->contents.tenant, story->want.tenant);
    assert_int_equal(port->watch.harm, story->want.harm);
    assert_int_equal(port->reset.state, story->want.reset);
    assert_int_equal(port->trial.state, story->want.trial);
    assert_int_equal(port->cordon, story->want.cordon);
    if (port->cordon != CORDON_NONE)
        assert_int_equal(port_is_usable(&stage.table, port), port->cordon == CORDON_PENDING);
    assert_int_equal(port->present && !port_health(port).good && port->resource[0] &&
                         port_is_usable(&stage.table, port),
                     story->want.stays_on_offer);
    assert_int_equal(may_start, story->want.may_start);
    assert_int_equal(!port->resource[0], story->want.unnamed);
    assert_int_equal(strstr(port->resource, "/af-") != NULL, story->want.named_for_function);
    device_free(stage.stored);
    port_table_release(&stage.table);
}

int main(void)
{
    struct CMUnitTest tests[ARRAY_SIZE(stories)];

    for (size_t i = 0; i < ARRAY_SIZE(stories); i++)
        tests[i] =
            (struct CMUnitTest){ stories[i].name, check_story, NULL, NULL, (void *)&stories[i] };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
