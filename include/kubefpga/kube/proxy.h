/* Which proxy a request takes, by the rules of kubectl and other Go programs. */
#pragma once

#include <curl/curl.h>

/*
 * The value of HTTPS_PROXY or HTTP_PROXY, by the URL's scheme, or "" where NO_PROXY covers the
 * host or that is loopback. Each variable may also be in lower case. Borrowed.
 */
const char *kube_proxy_for(const char *url);

/* Makes a transfer take this proxy, or none for "", whatever libcurl makes of the environment. */
void kube_proxy_use(CURL *easy, const char *proxy);
