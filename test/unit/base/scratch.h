/* Runs a test in a new, empty working directory. */
#pragma once

/* cmocka's setup and teardown. */
int scratch_enter(void **state);
int scratch_leave(void **state);

/* Makes or replaces a file, and any folder above it. */
void scratch_write(const char *path, const char *text);
