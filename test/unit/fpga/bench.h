/* A scratch folder for each test, and emulated bitstreams to put in it. */
#pragma once

#include <kubefpga/base/memory.h>

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define BENCH_INTERFACE "69528db6eb31577a8c3668f9faa081f6"
#define BENCH_OTHER_INTERFACE "bfac4d851ee856fe8c95865ce1bbaa2d"
#define BENCH_NLB0 "d8424dc4a4a3c413f89e433683f9040b"
#define BENCH_NLB3 "f7df405cbd7acf7222f144b0b93acd18"

/* The test's state is the folder's path. */
int bench_set_up(void **state);
int bench_tear_down(void **state);
#define BENCH_TEST(test) cmocka_unit_test_setup_teardown(test, bench_set_up, bench_tear_down)

/* Replaces the file, and makes the folders above it. */
void bench_write_bitstream(const char *path, const char *interface_id, const char *afu_id);

void bench_write_text(const char *directory, const char *name, const char *text);
