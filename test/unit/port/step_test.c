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
    SCAN_BUSY,
    SCAN_HAND_LOAD_BEGUN,
    SCAN_HAND_LOAD_DONE,
    SCAN_NO_IOMMU,
    VANISH,
    SURVEY,       /* finds no holder */
    SURVEY_BLIND, /* can read none of kubelet's records */
    SURVEY_HELD,
    SURVEY_FOREIGN,
    WAIT, /* for longer than any grace */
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
    GRANT,
    OTHERS_GRANT,
    REFUSAL,
    POOL,
    UNTRIED_POOL,
    FENCE,
    LAST_NAMESPACE,
    BLAMED_BUILD,

    /* The job: */
    ASK_LEAVE,
    JOB_OK,
    JOB_LOADED,
    JOB_BLAMES_FILE,
    JOB_FINDS_PORT_OPEN,
    JOB_AWAITS_FILE,
    JOB_MUST_MOVE,
};

#define OFFERED SCAN, SURVEY
#define GRANTED OFFERED, RESERVE, CLAIM, GRANT
#define LOADING GRANTED, ADVANCE, ASK_LEAVE
#define HANDED_OVER JOB_LOADED, ADVANCE
#define START LAST_NAMESPACE, ADVANCE
#define STARTED LOADING, HANDED_OVER, START
#define LEAVING OFFERED, MODE_AF, SURVEY, JOB_OK

/* clang-format off */
static const struct story {
    const char *name;
    enum act acts[20];
    struct {
        enum holder_state holder;
        enum job_state job;
        enum offer_state offer;
        enum contents_state contents;
        enum reason refused; /* the last act */
        bool may_start;
        bool named_for_function;
        bool unnamed;
        const char *tenant; /* if it matters */
    } want;
} stories[] = {
    { "nothing is named before the front end reports", { SCAN }, { .unnamed = true } },
    { "nor while it cannot tell", { SCAN, SURVEY_BLIND }, { .unnamed = true } },
    { "an idle port is offered", { OFFERED }, { .offer = OFFER_STEADY } },
    { "another plugin's pod withholds it", { OFFERED, SURVEY_FOREIGN }, { .offer = OFFER_WITHHELD } },
    { "a port without an IOMMU gets no name", { SCAN_NO_IOMMU, SURVEY }, { .unnamed = true } },
    { "and no new pod under the one that it had", { STARTED, SCAN_NO_IOMMU, RESERVE },
      { HOLDER_GRANTED, .refused = REASON_NOT_OFFERED } },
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
      { HOLDER_GRANTED, .tenant = "team" } },
    { "nor does it mend one whose pod has the whole card",
      { MODE_WHOLE, GRANTED, ADVANCE, JOB_OK, ADVANCE, START, SCAN_HAND_LOAD_DONE },
      { HOLDER_GRANTED, .contents = CONTENTS_UNKNOWN } },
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
};

static const struct claim claim = { { "team", "pod", "uid" }, "main", .devices = ID };

static json_t *describe_object(enum act act, const struct port *port)
{
    json_t *answer = json_pack("{s:s, s:s, s:s}", "uid", act == OTHERS_GRANT ? "other" : "uid",
                               "container", "main", "claimedAt", port->claim.claimed_at);
    json_t *spec =
        json_pack("{s:{s:s, s:s}}", "function", "interfaceId", INTERFACE, "afuId", NEW_AFU);
    json_t *status = json_pack("{s:o}", "claim", answer);

    if (act == GRANT || act == OTHERS_GRANT || act == REFUSAL)
        json_object_set(spec, act == REFUSAL ? "refusal" : "grant", answer);
    if (act == POOL || act == UNTRIED_POOL || port->pool.trial)
        json_object_set_new(spec, "pool",
                            json_pack("{s:s, s:s, s:b}", "name", "pool", "afuId", NEW_AFU, "trial",
                                      act != UNTRIED_POOL));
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

static struct findings describe_findings(enum act act)
{
    static const enum reason failures[] = {
        [JOB_BLAMES_FILE] = REASON_LOAD_FAILED,
        [JOB_FINDS_PORT_OPEN] = REASON_PORT_IN_USE,
        [JOB_AWAITS_FILE] = REASON_BITSTREAM_AWAITED,
        [JOB_MUST_MOVE] = REASON_WRONG_FUNCTION,
    };
    struct findings found = { .failure = { failures[act], "why" } };

    found.done[TASK_LOAD] = act == JOB_LOADED || act == JOB_BLAMES_FILE;
    found.load_failure = FPGA_LOAD_FILE_FAULT;
    if (act != JOB_OK)
        found.file = (struct contents){ .build = { NEW_AFU, "digest" }, .afu_id = NEW_AFU };
    return found;
}

static struct port_event describe_event(struct stage *stage, enum act act)
{
    if (act <= VANISH) {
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
        if (act == SURVEY_HELD)
            stage->report = (struct holder_report){ ID,
                                                    { true, .owner = claim.owner },
                                                    .resource = stage->region.text };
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
        json_auto_t *object = describe_object(act, stage->table.ports);

        device_free(stage->stored);
        stage->stored = device_from_json(object);
        return (struct port_event){ PORT_STORED, .id = ID, .stored = stage->stored,
                                    .details.holder.uid = "" };
    }
    stage->found = describe_findings(act);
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
        stage.now_ms += *act == WAIT ? 15000 : 1;
        if (*act == CRASH || *act == LOSE_STATE)
            restart(&stage, *act == CRASH);
        if (*act == CRASH || *act == LOSE_STATE || *act == WAIT)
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
