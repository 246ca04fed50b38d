/* Listening TCP sockets. */
#pragma once

#include <kubefpga/base/error.h>

/*
 * Listens on "HOST:PORT", "[IPv6]:PORT" or ":PORT", which takes every address of the families
 * that the host has. Returns a non-blocking socket that the caller owns.
 */
int listener_open(const char *address, struct error *err);

/* The bound port, which the kernel chooses where the address says 0. */
int listener_port(int fd);
