#include "device/faults.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static gm_device *poisoned; /* the latest first */
static atomic_uint count;

void gm_faults_add(gm_device *device) {
    device->poison.fault = atomic_fetch_add(&count, 1) + 1;
    pthread_mutex_lock(&lock);
    device->next_poisoned = poisoned;
    poisoned = device;
    pthread_mutex_unlock(&lock);
}

void gm_faults_remove(gm_device *device) {
    pthread_mutex_lock(&lock);
    gm_device **link = &poisoned;
    while (*link != device) {
        link = &(*link)->next_poisoned;
    }
    *link = device->next_poisoned;
    pthread_mutex_unlock(&lock);
}

bool gm_faults_any(void) {
    return atomic_load(&count) > 0;
}

void gm_faults_count_report(unsigned fault, int change) {
    pthread_mutex_lock(&lock);
    gm_device *device = poisoned;
    while (device && device->poison.fault != fault) {
        device = device->next_poisoned;
    }
    if (device) {
        atomic_fetch_add(&device->fault_reports, change);
    }
    pthread_mutex_unlock(&lock);
}

const gm_error *gm_faults_find_unseen(gm_device *device) {
    gm_device *latest = gm_device_latest(device);
    gm_error error;
    /* One failed call must not hide a fault. */
    if (gm_device_synchronize_hidden(latest, &error) != GM_OK && error.kind != GM_POISONED) {
        gm_device_synchronize_hidden(latest, &error);
    }
    for (; device; device = atomic_load(&device->successor)) {
        if (atomic_load(&device->poisoned) && atomic_load(&device->fault_reports) <= 0) {
            return &device->poison;
        }
    }
    return NULL;
}
