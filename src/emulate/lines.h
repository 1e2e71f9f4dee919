/* The source lines and functions of this process's code, from elfutils' libdw. That is loaded on
 * first use, and without it nothing is known. The caller lets one thread in at a time. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Gives the address's line, and then each line that its function was inlined at. False if there is
 * no debugging information. */
bool emu_lines_at(uintptr_t address, void (*take)(void *context, const char *path, int line),
                  void *context);

/* The linker's name for the function, or NULL. */
const char *emu_function_at(uintptr_t address, uint64_t *offset);
