/* A resource whose blocks are only ranges of addresses. Their owner maps pages under them, which
 * are the resource's reserved bytes. Sizes and offsets are multiples of the device's granularity.
 * A block's free waits for its stream, and releases its pages. */
#pragma once

#include "memory/resource.h"
#include "memory/transfer.h"

gm_kind gm_virtual_create(gm_device *device, gm_resource **out, gm_error *error);

/* Maps pages of `page_bytes` each: all of them, or none. With 0, it waits for the block's stream
 * and releases the pages that start in the range. */
gm_kind gm_virtual_map(gm_range range, uint64_t page_bytes, gm_error *error);
