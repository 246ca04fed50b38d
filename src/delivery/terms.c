/* Gives a job the file that it may load. */
#include "state.h"
#include "wants.h"

#include <kubefpga/base/text.h>
#include <kubefpga/kube/queue.h>
#include <kubefpga/objects/device.h>
#include <kubefpga/objects/reason.h>

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

/* What the node knows of one Bitstream's builds. */
struct outlook {
    const struct declaration *source;
    struct rollout rollout;
    struct progress progress[ROLLOUT_MAX_BUILDS];
};

static struct pick choose(const struct outlook *outlook, const struct delivery_request *request)
{
    const struct rollout *rollout = &outlook->rollout;
    const char *newest = rollout->builds[0].sha256;
    struct pick_question question = {
        .state = rollout->state,
        .count = rollout->count,
        .has_inherited = !request->bitstream[0] && outlook->progress[0].holdings.has_inherited,
        .holds_it = text_equal(request->held_sha256, newest),
        .has_trial = text_equal(request->trial_sha256, newest),
        .is_nominated = text_equal(request->device, rollout->trial_device),
        .volunteers = request->volunteers && !text_equal(request->failed_sha256, newest),
    };

    for (size_t i = 0; i < rollout->count; i++)
        question.stocks[i] = progress_stock(&outlook->progress[i]);
    return pick_build(&question);
}

/* Completes "the declared build ...". */
static const char *why_passed_over(const struct outlook *outlook)
{
    enum stock stock = progress_stock(&outlook->progress[0]);

    if (outlook->rollout.state == ROLLOUT_REJECTED)
        return "has made a card fail";
    if (stock == STOCK_READY)
        return "has yet to load on a card";
    return stock == STOCK_FAILED ? "could not be delivered to this node"
                                 : "is still on its way to this node";
}

static void note_problem(struct delivery_terms *terms, const struct outlook *outlook,
                         struct pick pick)
{
    const char *name = outlook->source->name;
    struct error *problem = &terms->problem;

    if (pick.kind == PICK_AWAIT_FILE)
        error_set_code(problem, REASON_BITSTREAM_AWAITED,
                       "waiting for Bitstream %s to be downloaded to this node", name);
    else if (pick.kind == PICK_AWAIT_TRIAL)
        error_set_code(problem, REASON_BITSTREAM_UNTRIED,
                       "waiting for one card to try build " SHORT_DIGEST " of Bitstream %s",
                       terms->sha256, name);
    else if (pick.kind == PICK_UNDELIVERED)
        error_set_code(problem, REASON_BITSTREAM_UNDELIVERED,
                       "Bitstream %s is not on this node: %s", name,
                       outlook->progress[0].problem.text);
    else if (pick.kind == PICK_REJECTED)
        error_set_code(problem, REASON_BITSTREAM_REJECTED,
                       "build " SHORT_DIGEST " of Bitstream %s has made a card fail, so it is not "
                       "tried on another; declare another build",
                       terms->sha256, name);
}

static void settle(struct delivery *delivery, struct delivery_terms *terms,
                   const struct declaration *source, const struct delivery_request *request)
{
    struct outlook outlook = {
        .source = source,
        /* A name stands for its Bitstream's builds, whichever IDs each has. */
        .rollout = rollout_of(source, request->bitstream[0] ? NULL : request->store_id),
    };

    for (size_t i = 0; i < outlook.rollout.count; i++)
        outlook.progress[i] =
            delivery_progress(delivery, source->interface_id, &outlook.rollout.builds[i]);

    const struct pick pick = choose(&outlook, request);
    const struct rollout_build *build = &outlook.rollout.builds[pick.index];

    terms->has_earlier = rollout_has_earlier(&outlook.rollout) ||
                         (!terms->is_named && outlook.progress[0].holdings.has_inherited);
    if (pick.kind == PICK_INHERITED || (pick.kind == PICK_PROVEN && pick.index > 0))
        error_set(&terms->passed_over, "build " SHORT_DIGEST " of Bitstream %s %s", source->sha256,
                  source->name, why_passed_over(&outlook));
    if (pick.kind == PICK_INHERITED)
        return;

    const struct holdings *holdings = &outlook.progress[pick.index].holdings;
    terms->governed = true;
    terms->bitstream = source->name;
    terms->store_id = build->afu_id;
    terms->sha256 = build->sha256;
    terms->is_proven = pick.kind == PICK_PROVEN;
    terms->is_trial = pick.kind == PICK_TRIAL;
    terms->is_kept = holdings->is_kept;
    terms->identity = holdings->is_kept ? holdings->kept.identity : holdings->placed.identity;
    note_problem(terms, &outlook, pick);
}

struct delivery_terms delivery_terms(struct delivery *delivery,
                                     const struct delivery_request *request)
{
    struct delivery_terms terms = {
        .governed = delivery->options->public_keys,
        .bitstream = "",
        .sha256 = "",
        .interface_id = request->interface_id,
        .store_id = request->store_id,
        .is_named = request->bitstream[0],
    };
    struct error why_not = { 0 };

    terms.is_complete = delivery_knows_declarations(delivery, &why_not);
    terms.declared = declarations_find(delivery->informer, request->interface_id, NULL);

    const struct declaration *source = rollout_source(&terms.declared, request->interface_id,
                                                      request->store_id, request->bitstream);
    if (!terms.is_complete)
        error_set_code(&terms.problem, REASON_BITSTREAM_AWAITED,
                       "waiting for the agent to read the Bitstream objects: %s", why_not.text);
    else if (source)
        settle(delivery, &terms, source, request);
    else if (terms.is_named)
        error_set_code(&terms.problem, REASON_BITSTREAM_MISSING,
                       "there is no Bitstream %s for interface %s", request->bitstream,
                       request->interface_id);
    return terms;
}

void delivery_terms_release(struct delivery_terms *terms)
{
    declarations_release(&terms->declared);
}

static struct slot slot_of(const struct delivery *delivery, const struct delivery_terms *terms)
{
    return (struct slot){ delivery->options->store, terms->interface_id, terms->store_id };
}

static char *key_of(const struct delivery_terms *terms)
{
    return wants_key(terms->interface_id,
                     &(struct rollout_build){ .sha256 = terms->sha256, .afu_id = terms->store_id });
}

int64_t delivery_keys_version(const struct delivery *delivery)
{
    const char *keys = delivery->options->public_keys;
    struct stat status;

    return keys && stat(keys, &status) == 0 ? bitstream_identity_of(&status).changed_ns : 0;
}

int delivery_find(const struct delivery *delivery, const struct delivery_terms *terms,
                  struct store_entry *entry, struct error *err)
{
    const struct slot slot = slot_of(delivery, terms);

    /* A container restarts without the API server, from whatever has the function's usual path. */
    if (terms->problem.code && (terms->is_complete || terms->is_named))
        return error_set_code(err, ENOENT, "%s", terms->problem.text);
    if (terms->is_kept)
        return stage_find_kept(&slot, terms->sha256, entry, err);
    if (store_find(slot.store, slot.interface_id, slot.store_id, entry, err) < 0)
        return -1;
    if (!terms->sha256[0] && terms->is_complete && receipt_covers(&slot, entry->path))
        return error_set_code(err, ENOENT, "%s is withdrawn, since no Bitstream declares it",
                              entry->path);
    return 0;
}

/* A further link to a file changes its identity, but not what it holds. */
static bool is_unchanged(const struct bitstream_identity *a, const struct bitstream_identity *b)
{
    return a->inode == b->inode && a->size == b->size && a->modified_ns == b->modified_ns;
}

int delivery_check_staged(struct delivery *delivery, const struct delivery_terms *terms,
                          struct error *err)
{
    struct store_entry entry;

    if (terms->problem.code) {
        *err = terms->problem;
        return -1;
    }
    if (!terms->sha256[0] || (delivery_find(delivery, terms, &entry, err) == 0 &&
                              is_unchanged(&entry.identity, &terms->identity)))
        return 0;

    AUTO_FREE char *key = key_of(terms);
    kube_queue_add(delivery->queue, key);
    return error_set_code(err, REASON_BITSTREAM_AWAITED,
                          "waiting for Bitstream %s to be downloaded to this node",
                          terms->bitstream);
}

static int verify(const struct delivery *delivery, const struct delivery_terms *terms,
                  const char *path, const char *sha256, struct error *err)
{
    if (terms->sha256[0] && !text_equal(sha256, terms->sha256))
        return error_set(err, "%s is not the file that Bitstream %s declares", path,
                         terms->bitstream);

    const struct slot slot = slot_of(delivery, terms);
    AUTO_FREE char *key = key_of(terms);
    json_auto_t *wanted = wants_list(&terms->declared);
    AUTO_DECLARATIONS struct declarations sources =
        declarations_as_listed(json_object_get(wanted, key));

    return stage_check_trust(delivery->options->public_keys, &slot, sha256, &sources, err);
}

struct bitstream *delivery_open(const struct delivery *delivery, const struct delivery_terms *terms,
                                const struct store_entry *entry, char sha256[BITSTREAM_DIGEST_SIZE],
                                struct error *err)
{
    AUTO(bitstream_close) struct bitstream *bitstream = store_open(entry, err);

    if (bitstream)
        bitstream_file_sha256(bitstream, sha256);
    if (bitstream && (!terms->governed || verify(delivery, terms, entry->path, sha256, err) == 0))
        return STEAL(bitstream);
    err->code = bitstream ? REASON_BITSTREAM_UNTRUSTED : REASON_BITSTREAM_INVALID;
    return NULL;
}

static void enqueue_key(const char *key, void *value, void *queue)
{
    (void)value;
    kube_queue_add(queue, key);
}

void delivery_set_in_use(struct delivery *delivery, const char *digests)
{
    LOCK_SCOPE(&delivery->lock);
    AUTO_FREE char *before = delivery->in_use;

    /* The caller may have looked at its ports before those were pinned. */
    delivery->in_use = xasprintf("%s%s", buffer_text(&delivery->pinned), digests);
    buffer_release(&delivery->pinned);
    if (!text_equal(before, delivery->in_use)) {
        map_each(&delivery->sparing, enqueue_key, delivery->queue);
        map_clear(&delivery->sparing, NULL);
    }
}

static void note_pinned(struct delivery *delivery, const char *sha256)
{
    LOCK_SCOPE(&delivery->lock);
    if (!device_list_has(buffer_text(&delivery->pinned), sha256))
        buffer_printf(&delivery->pinned, "%s,", sha256);
}

static bool has_digest(const struct store_entry *entry, const char *sha256)
{
    AUTO(bitstream_close) struct bitstream *bitstream = store_open(entry, &(struct error){ 0 });
    char found[BITSTREAM_DIGEST_SIZE] = "";

    if (bitstream)
        bitstream_file_sha256(bitstream, found);
    return text_equal(found, sha256);
}

char *delivery_pin(struct delivery *delivery, const char *interface_id, const char *store_id,
                   const char *sha256)
{
    const struct slot slot = { delivery->options->store, interface_id, store_id };
    AUTO_FREE char *kept = slot_kept_path(&slot, sha256);
    struct store_entry placed;
    struct error ignored = { 0 };

    note_pinned(delivery, sha256);
    if (access(kept, F_OK) == 0)
        return STEAL(kept);
    if (store_find(slot.store, interface_id, store_id, &placed, &ignored) < 0 ||
        !has_digest(&placed, sha256))
        return NULL;
    /* A link of our own outlasts the replacing of the file. Two threads may make it at once. */
    if (slot_make_folder(&slot, &ignored) == 0 &&
        (linkat(AT_FDCWD, placed.path, AT_FDCWD, kept, AT_SYMLINK_FOLLOW) == 0 || errno == EEXIST))
        return STEAL(kept);
    return xstrdup(placed.path);
}
