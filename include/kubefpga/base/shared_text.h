/*
 * One copy in the process of a text that many cached objects have, such as an ID or a label. So two
 * shared texts are equal only if their addresses are. Thread-safe.
 */
#pragma once

/* Valid until it has been released as often as it was shared. */
const char *text_share(const char *text);

/* Takes NULL. */
void text_unshare(const char *bytes);
