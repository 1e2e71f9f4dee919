/* Whatever the bytes, a fat binary gives its PTX or an error, and units of PTX can be merged. */
#include <stdlib.h>
#include <string.h>

#include "emulate/fatbin.c" /* NOLINT(bugprone-suspicious-include): it is in no library of ours */
#include "ptx/ptx.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void read_image(gm_text image) {
    gm_buffer ptx = {0};
    gm_error error;
    gm_kind kind = emu_fatbin_ptx(image, 90, &ptx, &error);
    if (kind == GM_OK ? ptx.items[ptx.count] != '\0'
                      : kind != GM_CORRUPT && kind != GM_UNSUPPORTED) {
        abort();
    }
    free(ptx.items);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    read_image((gm_text){(const char *)data, size});

    /* Again behind a true header, which the fuzzer would seldom find. */
    uint64_t header[] = {0x00100001BA55ED50, size};
    gm_buffer image = {0};
    if (gm_buffer_append(&image, header, sizeof header) && gm_buffer_append(&image, data, size)) {
        read_image((gm_text){image.items, image.count});
    }
    free(image.items);

    /* A unit's text ends in a NUL. */
    char *text = strndup((const char *)data, size);
    gm_buffer merged = {0};
    if (text == NULL ||
        !gm_ptx_merge((gm_text[]){gm_text_of(text), gm_text_of(text)}, 2, &merged)) {
        abort();
    }
    free(merged.items);
    free(text);
    return 0;
}
