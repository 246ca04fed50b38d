/*
 * Other device plugins for our resources. Kubelet does not say who has registered what, but Intel's
 * plugins name each socket after its resource.
 */
#pragma once

/* The shell pattern of their sockets' names. The caller frees it. */
char *kubelet_rival_pattern(const char *resource_prefix);

/* The name of such a socket that is listening, or NULL. The caller frees it. */
char *kubelet_find_rival(const char *directory, const char *resource_prefix);

/* The same for a plugin whose sockets' names have this shell pattern. */
char *kubelet_find_listener(const char *directory, const char *pattern);
