/* The journal is one file for all of a run's processes. An entry is a process's id, a subject and a
 * text, each ended by a NUL. It is appended in one write, so a crash loses none. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/io.h"
#include "emulate/emulate.h"

enum {
    LONGEST_UNSUPPORTED = 256
};

static char *folder;

/* Now, because the program may clear its environment. */
__attribute__((constructor)) static void find_folder(void) {
    const char *given = getenv("GPUMEM_STANDIN_RUN");
    folder = given && *given ? strdup(given) : NULL;
}

const char *emu_run_folder(void) {
    return folder;
}

_Atomic uint64_t *emu_shared_counter(void) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/counter", folder);
    int file = gm_open(path, O_RDWR | O_CREAT, 0666);
    if (file < 0) {
        return NULL;
    }
    void *place = ftruncate(file, sizeof(uint64_t)) == 0
                      ? mmap(NULL, sizeof(uint64_t), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0)
                      : MAP_FAILED;
    close(file);
    return place == MAP_FAILED ? NULL : place;
}

/* The file is opened each time, because the program may close descriptors that it does not know. */
static bool append(const char *path, const char *data, size_t length) {
    int file = gm_open(path, O_WRONLY | O_APPEND | O_CREAT, 0666);
    bool is_written = file >= 0 && gm_write_all(file, GM_CURRENT_OFFSET, data, length) == 0;
    if (file >= 0) {
        close(file);
    }
    return is_written;
}

void emu_tell(const char *subject, const char *format, ...) {
    char entry[4 * GM_MESSAGE_CAPACITY];
    int start = snprintf(entry, sizeof entry, "%d%c%s%c", getpid(), 0, subject, 0);
    char *text = entry + start;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof entry - (size_t)start, format, arguments);
    va_end(arguments);
    size_t length = strlen(text);
    if (folder) {
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%s/journal", folder);
        if (!append(path, entry, (size_t)start + length + 1)) {
            /* To go on could pass a run whose findings were lost. */
            fprintf(stderr, "gpumem: cannot write %s: %s\n", path, strerror(errno));
            abort();
        }
    } else if (strcmp(subject, "finding") == 0 || strcmp(subject, "problem") == 0) {
        const char *path = getenv("GPUMEM_STANDIN_FINDINGS");
        text[length++] = '\n';
        if (path == NULL || !append(path, text, length)) {
            fwrite(text, 1, length, stderr);
        }
    }
}

gm_cu_result emu_cannot_run(const char *what) {
    static char last[LONGEST_UNSUPPORTED]; /* so that a loop does not fill the journal */
    if (strcmp(what, last) != 0) {
        snprintf(last, sizeof last, "%s", what);
        emu_tell("unsupported", "%s\t%s", what, gm_sim_get_origin().text);
    }
    return GM_CU_NOT_SUPPORTED;
}

gm_cu_result emu_unsupported(const char *what) {
    char text[LONGEST_UNSUPPORTED];
    snprintf(text, sizeof text, "%s%s%s", emu_call_name(), what ? " with " : "", what ? what : "");
    return emu_cannot_run(text);
}
