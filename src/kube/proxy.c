#include <kubefpga/kube/proxy.h>

#include <kubefpga/base/text.h>

#include <arpa/inet.h>
#include <ctype.h>

#define LOOPBACK_NETWORKS "127.0.0.0/8,::1"
#define SOCKS "socks5://"

enum {
    IPV6_BITS = 128,
    IPV4_BITS = 32,
};

DEFINE_CLEANUP(CURLU *, curl_url_cleanup)
DEFINE_CLEANUP(char *, curl_free)

struct endpoint {
    const char *host; /* without brackets */
    const char *port; /* "" for any */
};

static const char *variable(const char *upper_name, const char *lower_name)
{
    const char *value = getenv(upper_name);

    return value && value[0] ? value : getenv(lower_name) ?: "";
}

/* Returns how many bits the text's kind of address has, or 0. IPv4 is mapped into IPv6. */
static unsigned parse_address(const char *text, struct in6_addr *address)
{
    *address = (struct in6_addr){ .s6_addr = { [10] = 0xff, [11] = 0xff } };
    if (inet_pton(AF_INET, text, &address->s6_addr[12]) == 1)
        return IPV4_BITS;
    return inet_pton(AF_INET6, text, address) == 1 ? IPV6_BITS : 0;
}

/* `prefix` is what follows the slash, or NULL for the one address. */
static bool network_has(const char *network, const char *prefix, const struct in6_addr *address)
{
    struct in6_addr first;
    unsigned bits = parse_address(network, &first);
    char *rest = NULL;
    unsigned long length = prefix ? strtoul(prefix, &rest, 10) : bits;

    if (bits == 0 || length > bits || (prefix && (!isdigit((unsigned char)prefix[0]) || *rest)) ||
        IN6_IS_ADDR_V4MAPPED(&first) != IN6_IS_ADDR_V4MAPPED(address))
        return false;
    for (unsigned bit = 0; bit < IPV6_BITS - bits + length; bit++) {
        if ((first.s6_addr[bit / 8] ^ address->s6_addr[bit / 8]) & (0x80 >> bit % 8))
            return false;
    }
    return true;
}

/* "a.example" is that name and those below it. ".a.example" and "*.a.example" are those below. */
static bool domain_has(const char *domain, const char *host)
{
    if (text_starts_with(domain, "*."))
        domain++;
    if (!domain[0] || strlen(domain) > strlen(host))
        return false;

    const char *tail = host + strlen(host) - strlen(domain);
    return strcasecmp(tail, domain) == 0 && (domain[0] == '.' || tail == host || tail[-1] == '.');
}

/* Cuts up "host", "host:port", "[address]", "[address]:port" or a bare IPv6 address, in place. */
static struct endpoint split_endpoint(char *text)
{
    char *bracket = text[0] == '[' ? strchr(text, ']') : NULL;
    char *colon = strchr(bracket ? bracket : text, ':');
    bool has_port = colon && !strchr(colon + 1, ':');

    if (has_port)
        *colon = '\0';
    if (bracket)
        *bracket = '\0';
    return (struct endpoint){ bracket ? text + 1 : text, has_port ? colon + 1 : "" };
}

static bool entry_covers(char *entry, const struct endpoint *target)
{
    char *prefix = entry;
    struct endpoint exempt = split_endpoint(strsep(&prefix, "/"));
    struct in6_addr address;

    if (exempt.port[0] && !text_equal(exempt.port, target->port))
        return false;
    if (parse_address(target->host, &address))
        return network_has(exempt.host, prefix, &address);
    return !prefix && domain_has(exempt.host, target->host);
}

static bool list_covers(const char *list, const struct endpoint *target)
{
    AUTO_FREE char *entries = xstrdup(list);
    char *rest = NULL;

    for (char *entry = strtok_r(entries, ", \t\r\n", &rest); entry;
         entry = strtok_r(NULL, ", \t\r\n", &rest)) {
        if (text_equal(entry, "*") || entry_covers(entry, target))
            return true;
    }
    return false;
}

const char *kube_proxy_for(const char *url)
{
    AUTO(curl_url_cleanup) CURLU *parts = curl_url();
    AUTO(curl_free) char *scheme = NULL;
    AUTO(curl_free) char *host = NULL;
    AUTO(curl_free) char *port = NULL;

    /* No transfer will be made to such a URL. */
    if (curl_url_set(parts, CURLUPART_URL, url, 0) ||
        curl_url_get(parts, CURLUPART_SCHEME, &scheme, 0) ||
        curl_url_get(parts, CURLUPART_HOST, &host, 0) ||
        curl_url_get(parts, CURLUPART_PORT, &port, CURLU_DEFAULT_PORT))
        return "";

    const struct endpoint target = { split_endpoint(host).host, port };
    if (strcasecmp(target.host, "localhost") == 0 || list_covers(LOOPBACK_NETWORKS, &target) ||
        list_covers(variable("NO_PROXY", "no_proxy"), &target))
        return "";
    return text_equal(scheme, "https") ? variable("HTTPS_PROXY", "https_proxy")
                                       : variable("HTTP_PROXY", "http_proxy");
}

void kube_proxy_use(CURL *easy, const char *proxy)
{
    /* Go leaves names to a SOCKS proxy, which libcurl does only under another scheme. */
    AUTO_FREE char *spelled = text_starts_with(proxy, SOCKS)
                                  ? xasprintf("socks5h://%s", proxy + strlen(SOCKS))
                                  : xstrdup(proxy);

    curl_easy_setopt(easy, CURLOPT_PROXY, spelled);
    curl_easy_setopt(easy, CURLOPT_NOPROXY, "");
}
