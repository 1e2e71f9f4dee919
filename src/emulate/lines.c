#include "emulate/lines.h"

#include <dlfcn.h>
#include <elf.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* From dwarf.h, libdw.h and libdwfl.h, so that the build needs none of them. */
enum {
    TAG_INLINED_SUBROUTINE = 0x1d,
    AT_CALL_FILE = 0x58,
    AT_CALL_LINE = 0x59
};

typedef struct {
    void *fields[4];
} dwarf_entry;

typedef struct {
    void *fields[3];
} dwarf_attribute;

typedef struct {
    int (*find_elf)(void);
    int (*find_debuginfo)(void);
    void *section_address;
    void *debuginfo_path;
} dwarf_callbacks;

/* clang-format off */
#define FUNCTIONS(X) \
    X(int, dwfl_linux_proc_find_elf, (void)) \
    X(void *, dwfl_begin, (const dwarf_callbacks *)) \
    X(int, dwfl_linux_proc_report, (void *, pid_t)) \
    X(int, dwfl_report_end, (void *, void *, void *)) \
    X(void, dwfl_end, (void *)) \
    X(void *, dwfl_addrmodule, (void *, uint64_t)) \
    X(const char *, dwfl_module_info, \
      (void *, void *, uint64_t *, uint64_t *, void *, void *, void *, void *)) \
    X(const char *, dwfl_module_addrinfo, \
      (void *, uint64_t, uint64_t *, Elf64_Sym *, void *, void *, void *)) \
    X(dwarf_entry *, dwfl_module_nextcu, (void *, dwarf_entry *, uint64_t *)) \
    X(int, dwarf_haspc, (dwarf_entry *, uint64_t)) \
    X(void *, dwarf_getsrc_die, (dwarf_entry *, uint64_t)) \
    X(const char *, dwarf_linesrc, (void *, void *, void *)) \
    X(int, dwarf_lineno, (void *, int *)) \
    X(int, dwarf_child, (dwarf_entry *, dwarf_entry *)) \
    X(int, dwarf_siblingof, (dwarf_entry *, dwarf_entry *)) \
    X(int, dwarf_tag, (dwarf_entry *)) \
    X(dwarf_attribute *, dwarf_attr, (dwarf_entry *, unsigned, dwarf_attribute *)) \
    X(int, dwarf_formudata, (dwarf_attribute *, uint64_t *)) \
    X(int, dwarf_getsrcfiles, (dwarf_entry *, void **, size_t *)) \
    X(const char *, dwarf_filesrc, (void *, size_t, void *, void *))
/* clang-format on */

#define POINTER(type, name, parameters) static type(*name) parameters;
FUNCTIONS(POINTER)

static bool load(void) {
    void *library = dlopen("libdw.so.1", RTLD_NOW | RTLD_LOCAL);
    bool is_whole = library != NULL;
#define FIND(type, name, parameters)                                                               \
    memcpy((void *)&name, (void *)&(void *){is_whole ? dlsym(library, #name) : NULL},              \
           sizeof name);                                                                           \
    is_whole &= name != NULL;
    FUNCTIONS(FIND)
    return is_whole;
}

/* The standard search may ask a server on the network. */
static int find_no_separate_file(void) {
    return -1;
}

static void *module_at(uintptr_t address) {
    static bool has_tried;
    static dwarf_callbacks callbacks;
    static void *session;
    if (!has_tried && load()) {
        callbacks = (dwarf_callbacks){dwfl_linux_proc_find_elf, find_no_separate_file, NULL, NULL};
    }
    has_tried = true;
    void *module = session ? dwfl_addrmodule(session, address) : NULL;
    uint64_t first = 0;
    uint64_t end = 0;
    if (module) {
        dwfl_module_info(module, NULL, &first, &end, NULL, NULL, NULL, NULL);
    }
    /* A library has been loaded since the last look. For a gap, libdw may give a neighbour. */
    if ((address < first || address >= end) && callbacks.find_elf) {
        module = NULL;
        dwfl_end(session);
        session = dwfl_begin(&callbacks);
        if (session && dwfl_linux_proc_report(session, getpid()) == 0 &&
            dwfl_report_end(session, NULL, NULL) == 0) {
            module = dwfl_addrmodule(session, address);
        }
    }
    return module;
}

const char *emu_function_at(uintptr_t address, uint64_t *offset) {
    void *module = module_at(address);
    Elf64_Sym symbol;
    const char *name =
        module ? dwfl_module_addrinfo(module, address, offset, &symbol, NULL, NULL, NULL) : NULL;
    return name && *offset < symbol.st_size ? name : NULL;
}

typedef struct {
    uint64_t address; /* in the file */
    void *files;
    void (*take)(void *context, const char *path, int line);
    void *context;
} search;

static uint64_t number_in(dwarf_entry *entry, unsigned name) {
    uint64_t number = 0;
    dwarf_formudata(dwarf_attr(entry, name, &(dwarf_attribute){0}), &number);
    return number;
}

/* Gives the inlined calls that hold the address, innermost first. True if any entry holds it. A
 * lambda's code lies apart from that of the function around it, so every entry is searched. */
static bool search_children(const search *self, dwarf_entry *parent) {
    dwarf_entry entry;
    for (int end = dwarf_child(parent, &entry); end == 0; end = dwarf_siblingof(&entry, &entry)) {
        bool holds = dwarf_haspc(&entry, self->address) > 0;
        bool is_inlined = dwarf_tag(&entry) == TAG_INLINED_SUBROUTINE;
        bool is_inside = (holds || !is_inlined) && search_children(self, &entry);
        const char *path =
            holds && is_inlined
                ? dwarf_filesrc(self->files, number_in(&entry, AT_CALL_FILE), NULL, NULL)
                : NULL;
        if (path) {
            self->take(self->context, path, (int)number_in(&entry, AT_CALL_LINE));
        }
        if (holds || is_inside) {
            return true;
        }
    }
    return false;
}

bool emu_lines_at(uintptr_t address, void (*take)(void *context, const char *path, int line),
                  void *context) {
    void *module = module_at(address);
    /* Clang writes no table of the units' ranges, which libdw's own search needs. */
    dwarf_entry *unit = NULL;
    uint64_t bias = 0;
    do {
        unit = module ? dwfl_module_nextcu(module, unit, &bias) : NULL;
    } while (unit && dwarf_haspc(unit, address - bias) <= 0);
    void *row = unit ? dwarf_getsrc_die(unit, address - bias) : NULL;
    const char *path = row ? dwarf_linesrc(row, NULL, NULL) : NULL;
    int line = 0;
    if (path == NULL || dwarf_lineno(row, &line) != 0) {
        return false;
    }
    take(context, path, line);
    search inlined = {address - bias, NULL, take, context};
    if (dwarf_getsrcfiles(unit, &inlined.files, NULL) == 0) {
        search_children(&inlined, unit);
    }
    return true;
}
