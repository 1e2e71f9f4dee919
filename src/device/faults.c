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

/* Synchronizes it, so that any fault is noted. */
static void look_at(gm_device *latest) {
    gm_error error;
    /* One failed call must not hide a fault. */
    if (gm_device_synchronize_hidden(latest, &error) != GM_OK && error.kind != GM_POISONED) {
        gm_device_synchronize_hidden(latest, &error);
    }
}

/* The card's device after that many recoveries, or NULL. */
static gm_device *card_after(const gm_machine *machine, int card, int recoveries) {
    gm_device *device = machine->devices[card];
    for (; device && recoveries > 0; recoveries--) {
        device = atomic_load(&device->successor);
    }
    return device;
}

/* A fault poisons every card of a simulator, so a report from any of them will do. */
static const gm_error *unseen_after(const gm_machine *machine, int recoveries) {
    const gm_error *fault = NULL;
    for (int card = machine->count; card-- > 0;) {
        const gm_device *device = card_after(machine, card, recoveries);
        if (device && atomic_load(&device->fault_reports) > 0) {
            return NULL;
        }
        fault = device && atomic_load(&device->poisoned) ? &device->poison : fault;
    }
    return fault;
}

const gm_error *gm_faults_find_unseen(gm_device *device) {
    const gm_machine *machine = device->machine;
    int first = 0;
    int last = 0;
    for (int card = 0; card < machine->count; card++) {
        look_at(gm_device_latest(machine->devices[card]));
        gm_device *at = machine->devices[card];
        for (int recoveries = 0; at; at = atomic_load(&at->successor), recoveries++) {
            first = at == device ? recoveries : first;
            last = recoveries > last ? recoveries : last;
        }
    }
    const gm_error *fault = NULL;
    for (int recoveries = first; recoveries <= last && fault == NULL; recoveries++) {
        fault = unseen_after(machine, recoveries);
    }
    return fault;
}
