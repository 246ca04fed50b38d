/*
 * Signatures by `cosign sign --key`, which cover a manifest and not a file. A proof holds all that
 * ties them to the file, so that it can be checked again with no registry. It is trusted in
 * nothing, and every later release must read it: see docs/registries.md.
 */
#pragma once

#include <kubefpga/bitstream/signature.h>
#include <kubefpga/registry/artifact.h>

/*
 * Gathers the signatures of the manifests on an artifact's trail, in both of cosign's layouts and
 * by any key. The caller owns *proof, which after a failure has those that could be fetched.
 */
int cosign_gather(struct repository *repository, const struct artifact *artifact, json_t **proof,
                  struct error *err);

/* 0 if one of the keys has signed a manifest that leads to the file with this digest. */
int cosign_verify(const json_t *proof, const struct signature_keys *keys, const char *sha256,
                  struct error *err);

bool cosign_has_signatures(const json_t *proof);
