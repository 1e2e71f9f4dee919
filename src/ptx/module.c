/* Queries on a loaded module, and its destructor. */
#include <stdlib.h>

#include "ptx/program.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__,
               "values are copied to memory as they are");

void gm_ptx_free(gm_ptx_module *module) {
    if (!module) {
        return;
    }
    for (size_t i = 0; i < module->entries.count; i++) {
        free(module->entries.items[i].kernel.symbol.linked);
        free(module->entries.items[i].parameters.items);
        free(module->entries.items[i].placements.items);
    }
    for (size_t i = 0; i < module->functions.count; i++) {
        free(module->functions.items[i].name);
        free(module->functions.items[i].refusal);
    }
    for (gm_map_entry *file = NULL; (file = gm_map_next(&module->files, file));) {
        free(file->pointer);
    }
    for (size_t i = 0; i < module->variables.count; i++) {
        free(module->variables.items[i].symbol.linked);
    }
    for (size_t i = 0; i < module->shared_variables.count; i++) {
        free(module->shared_variables.items[i].name);
    }
    free(module->variables.items);
    gm_map_free(&module->files);
    free(module->entries.items);
    free(module->functions.items);
    free(module->code.items);
    free(module->operands.items);
    free(module->shared_variables.items);
    free(module->constants.items);
    free(module->extents.items);
    free(module->contents.items);
    free(module->relocations.items);
    free(module);
}

size_t gm_ptx_kernel_count(const gm_ptx_module *module) {
    return module->entries.count;
}

const gm_ptx_kernel *gm_ptx_kernel_at(const gm_ptx_module *module, size_t index) {
    return &module->entries.items[index].kernel;
}

const char *gm_ptx_file_name(const gm_ptx_module *module, uint32_t number) {
    return gm_map_pointer(&module->files, number);
}

unsigned gm_ptx_version(const gm_ptx_module *module) {
    return module->version;
}

unsigned gm_ptx_target(const gm_ptx_module *module) {
    return module->target;
}

uint64_t gm_ptx_global_bytes(const gm_ptx_module *module) {
    return module->global_bytes;
}

bool gm_ptx_has_managed(const gm_ptx_module *module) {
    return module->has_managed;
}

const gm_ptx_variable *gm_ptx_variables(const gm_ptx_module *module, size_t *count) {
    *count = module->variables.count;
    return module->variables.items;
}

void gm_ptx_place_globals(gm_ptx_module *module, uint64_t base, uint8_t *image) {
    assert(base % 512 == 0);
    module->global_base = base;
    const char *contents = module->contents.items;
    for (size_t i = 0; i < module->extents.count; i++) {
        gm_ptx_extent extent = module->extents.items[i];
        memcpy(image + extent.offset, contents, extent.bytes);
        contents += extent.bytes;
    }
    if (module->constants.count > 0) {
        memcpy(image + module->constants_offset, module->constants.items, module->constants.count);
    }
    for (size_t i = 0; i < module->relocations.count; i++) {
        gm_ptx_relocation relocation = module->relocations.items[i];
        uint8_t *home =
            relocation.space == GM_PTX_GLOBAL ? image : image + module->constants_offset;
        uint64_t value = (base + relocation.target) >> relocation.shift;
        memcpy(home + relocation.offset, &value, relocation.bytes);
    }
}
