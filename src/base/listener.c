#include <kubefpga/base/listener.h>

#include <kubefpga/base/text.h>

#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <sys/socket.h>

DEFINE_CLEANUP(struct addrinfo *, freeaddrinfo)

static bool is_port(const char *text)
{
    size_t digits = strspn(text, "0123456789");

    return digits > 0 && text[digits] == '\0' && strtoul(text, NULL, 10) <= UINT16_MAX;
}

static int listen_on(const char *host, const char *port, struct error *err)
{
    const struct addrinfo hints = { .ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM };
    AUTO(freeaddrinfo) struct addrinfo *found = NULL;
    int failure = getaddrinfo(host, port, &hints, &found);

    if (failure)
        return error_set(err, "resolve %s: %s", host, gai_strerror(failure));

    AUTO_CLOSE int fd = socket(found->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return error_set_errno(err, "socket");
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int));
    if (found->ai_family == AF_INET6)
        setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){ 0 }, sizeof(int));
    if (bind(fd, found->ai_addr, found->ai_addrlen) < 0 || listen(fd, SOMAXCONN) < 0)
        return error_set_errno(err, "bind");
    return STEAL_FD(fd);
}

static int listen_on_all(const char *port, struct error *err)
{
    int fd = listen_on("::", port, err);

    if (fd < 0 && (err->code == EAFNOSUPPORT || err->code == EADDRNOTAVAIL))
        return listen_on("0.0.0.0", port, err);
    return fd;
}

int listener_open(const char *address, struct error *err)
{
    const char *colon = strrchr(address, ':');

    if (!colon || !is_port(colon + 1))
        return error_set(err, "\"%s\" is not an address such as :9443 or 127.0.0.1:9443", address);

    size_t bracket = address[0] == '[' && colon[-1] == ']';
    AUTO_FREE char *host = xstrndup(address + bracket, (size_t)(colon - address) - 2 * bracket);
    int fd = host[0] ? listen_on(host, colon + 1, err) : listen_on_all(colon + 1, err);

    return fd < 0 ? error_wrap(err, "listen on %s", address) : fd;
}

int listener_port(int fd)
{
    struct sockaddr_storage bound;
    socklen_t length = sizeof bound;
    char port[NI_MAXSERV];

    if (getsockname(fd, (struct sockaddr *)&bound, &length) < 0 ||
        getnameinfo((struct sockaddr *)&bound, length, NULL, 0, port, sizeof port, NI_NUMERICSERV))
        return -1;
    return (int)strtol(port, NULL, 10);
}
