/* Which pods a controller would replace, and which stay on a card that has failed. */
#include <kubefpga/objects/eviction.h>

#include <kubefpga/base/text.h>
#include <kubefpga/base/yaml.h>

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define OWNER(version, kind)                                                                       \
    "ownerReferences: [{apiVersion: " version ", kind: " kind ", uid: u, controller: true}]"
#define OF_SET OWNER("apps/v1", "ReplicaSet")
#define OF_JOB OWNER("batch/v1", "Job")
#define POD(metadata) "{metadata: {" metadata "}, spec: {containers: [{name: main}]}}"
#define CHOOSING(value) POD(OF_SET ", annotations: {" ANNOTATION_EVICT_ON_FAILURE ": '" value "'}")
#define INIT_ENDED(name, code)                                                                     \
    "{metadata: {" OF_SET "}, spec: {initContainers: [{name: main}, {name: other}]}, "             \
    "status: {initContainerStatuses: "                                                             \
    "[{name: " name ", state: {terminated: {exitCode: " code "}}}]}}"
#define JOB(spec, status) "{metadata: {uid: u}, spec: {" spec "}, status: {" status "}}"
#define ONE "completions: 1, "
#define RULES(rules) "podFailurePolicy: {rules: [" rules "]}"
#define ON_DISRUPTION(action) "{action: " action ", onPodConditions: [{type: DisruptionTarget}]}"
#define ON_EXIT(action, test) "{action: " action ", onExitCodes: {operator: " test "}}"

/* clang-format off */
static const struct row {
    const char *name;
    const char *pod;
    const char *job;
    const char *why_spared; /* a part of it; NULL if it is evicted */
} rows[] = {
    { "a ReplicaSet replaces its pod", POD(OF_SET), NULL, NULL },
    { "and so does a controller that is not known", POD(OWNER("example.com/v1", "Job")), NULL, NULL },
    { "nothing replaces a bare pod", POD(""), NULL, "no controller" },
    { "nor one with a mere owner", POD("ownerReferences: [{kind: ConfigMap}]"), NULL, "no controller" },
    { "nor a static one", POD(OWNER("v1", "Node")), NULL, "no controller" },

    { "it may opt out", CHOOSING("false"), NULL, "opts out" },
    { "in other words too", CHOOSING("No"), NULL, "opts out" },
    { "or opt in", CHOOSING("True"), NULL, NULL },
    { "a container that is done needs no card", INIT_ENDED("main", "0"), NULL, "finished" },
    { "one that has failed does", INIT_ENDED("main", "1"), NULL, NULL },
    { "and another one says nothing", INIT_ENDED("other", "0"), NULL, NULL },

    { "a Job retries", POD(OF_JOB), JOB(ONE "backoffLimit: 2", "failed: 1"), NULL },
    { "up to its limit", POD(OF_JOB), JOB(ONE "backoffLimit: 2", "failed: 2"), "no retry" },
    { "which may be none", POD(OF_JOB), JOB(ONE "backoffLimit: 0", ""), "no retry" },
    { "failures count before they are tallied", POD(OF_JOB),
      JOB(ONE "backoffLimit: 1", "uncountedTerminatedPods: {failed: [a]}"), "no retry" },
    { "an index has its own limit",
      POD(OF_JOB ", annotations: {batch.kubernetes.io/job-index-failure-count: '1'}"),
      JOB(ONE "backoffLimit: 99, backoffLimitPerIndex: 1", ""), "no retry" },
    { "that others have not used", POD(OF_JOB),
      JOB(ONE "backoffLimit: 99, backoffLimitPerIndex: 1", "failed: 5"), NULL },
    { "a Job may ignore disruptions", POD(OF_JOB),
      JOB(ONE "backoffLimit: 0, " RULES(ON_DISRUPTION("Ignore")), ""), NULL },
    { "or fail on them", POD(OF_JOB),
      JOB(ONE "backoffLimit: 6, " RULES(ON_DISRUPTION("FailJob")), ""), "podFailurePolicy" },
    { "the first rule that matches counts", POD(OF_JOB),
      JOB(ONE RULES(ON_EXIT("FailJob", "NotIn, values: [1]") ", " ON_DISRUPTION("Ignore")), ""),
      "podFailurePolicy" },
    { "and not one for other exit codes", POD(OF_JOB),
      JOB(ONE RULES(ON_EXIT("FailJob", "In, values: [42]") ", " ON_DISRUPTION("Ignore")), ""), NULL },
    { "ignoring one signal is not enough", POD(OF_JOB),
      JOB(ONE "backoffLimit: 0, " RULES(ON_EXIT("Ignore", "In, values: [143]")), ""), "no retry" },
    { "a work queue ends with its first success", POD(OF_JOB), JOB("backoffLimit: 6", "succeeded: 1"),
      "no more pods" },
    { "a Job may have gone", POD(OF_JOB), NULL, "deleted" },
};
/* clang-format on */

static json_t *parse(const char *text)
{
    struct error err = { 0 };
    AUTO_YAML_OBJECTS struct yaml_objects documents = { 0 };

    if (!text)
        return NULL;
    assert_int_equal(yaml_parse_documents("row", text, strlen(text), &documents, &err), 0);
    return json_incref(documents.items[0].value);
}

static void check_row(void **state)
{
    const struct row *row = *state;
    json_auto_t *pod = parse(row->pod);
    json_auto_t *job = parse(row->job);
    const char *why = eviction_why_spared(pod, job, &(struct port_use){ .container = "main" });

    if (row->why_spared)
        assert_true(why && strstr(why, row->why_spared));
    else
        assert_null(why);
}

static void a_claims_port_is_needed_while_a_container_that_names_it_is_not_done(void **state)
{
    static const struct {
        struct port_use use;
        bool is_needed;
    } cases[] = {
        { { NULL, "made", "port-1" }, true },
        { { NULL, "made", "port-2" }, false }, /* only the init container had it */
        { { NULL, "written", "any" }, true },
        { { NULL, "unused", "any" }, false },
    };
    json_auto_t *pod =
        parse("metadata: {" OF_SET "}\n"
              "spec:\n"
              "  resourceClaims:\n"
              "    - {name: a, resourceClaimTemplateName: template}\n"
              "    - {name: b, resourceClaimName: written}\n"
              "    - {name: c, resourceClaimName: unused}\n"
              "  initContainers: [{name: init, resources: {claims: [{name: a}]}}]\n"
              "  containers: [{name: main, resources: {claims: [{name: a, request: port-1}, {name: "
              "b}]}}]\n"
              "status:\n"
              "  resourceClaimStatuses: [{name: a, resourceClaimName: made}]\n"
              "  initContainerStatuses: [{name: init, state: {terminated: {exitCode: 0}}}]\n");

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        assert_int_equal(!eviction_why_spared(pod, NULL, &cases[i].use), cases[i].is_needed);
}

int main(void)
{
    struct CMUnitTest tests[ARRAY_SIZE(rows) + 1] = {
        [ARRAY_SIZE(rows)] =
            cmocka_unit_test(a_claims_port_is_needed_while_a_container_that_names_it_is_not_done),
    };

    for (size_t i = 0; i < ARRAY_SIZE(rows); i++)
        tests[i] = (struct CMUnitTest){ rows[i].name, check_row, NULL, NULL, (void *)&rows[i] };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
