/* A stand-in for Ascend's libdcmi.so. Its calls and layouts follow the vendor's dcmi_interface_api.h.
 *
 * It answers from the file beside it whose name ends in ".scene": the status of dcmi_init, whether the health call
 * hangs, and whether the driver has the call for events; then a line for each chip, as `Npus.save` writes it.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { INVALID_ID = -8007, NOT_SUPPORTED = -8255, HBM = 2 };

struct pcie_info { unsigned vendor, subvendor, device, subdevice; int domain; unsigned bus, slot, function; char rest[32]; };
struct chip_info { char type[32], name[32], version[32]; unsigned cores; };
struct ecc_info { int enabled; unsigned single, twice, all_single, all_twice, pages[2], next_pages[2]; };
struct fault {
    unsigned id;
    unsigned short device;
    unsigned char node_type, node, sub_node_type, sub_node, severity, assertion;
    int serial, notice_serial;
    unsigned long long raised;
    char name[256], more[32];
    unsigned char rest[32];
};
struct event { int type; union { struct fault fault; } content; };

static struct chip {
    int card, chip, physical, status, count;
    unsigned bus, health, single, twice, codes[16], severities[16];
    char name[32];
} chips[64];
static int total, hangs, has_events;

static struct chip *find(int card, int chip) {
    for (int i = 0; i < total; i++)
        if (chips[i].card == card && chips[i].chip == chip) return &chips[i];
    return NULL;
}
#define CHIP struct chip *it = find(card, chip); if (!it) return INVALID_ID
#define READY_CHIP CHIP; if (it->status) return it->status

int dcmi_init(void) {
    Dl_info self;
    char path[4096];
    int status;
    dladdr((void *)find, &self);
    snprintf(path, sizeof path, "%s.scene", self.dli_fname);
    FILE *scene = fopen(path, "r");
    fscanf(scene, "%d %d %d", &status, &hangs, &has_events);
    for (struct chip *it = chips; fscanf(scene, "%d %d %d %x %31s %d %u %u %u %d", &it->card, &it->chip, &it->physical,
            &it->bus, it->name, &it->status, &it->health, &it->single, &it->twice, &it->count) == 10; it++, total++)
        for (int i = 0; i < it->count; i++) fscanf(scene, "%u %u", &it->codes[i], &it->severities[i]);
    return status;
}

int dcmi_get_card_list(int *count, int *cards, int length) {
    *count = 0;
    for (int i = 0; i < total && *count < length; i++)
        if (chips[i].chip == 0) cards[(*count)++] = chips[i].card;
    return 0;
}

int dcmi_get_device_num_in_card(int card, int *count) {
    for (*count = 0; find(card, *count);) ++*count;
    return 0;
}

int dcmi_get_device_logic_id(int *logical, int card, int chip) { CHIP; *logical = it - chips; return 0; }
int dcmi_get_device_phyid_from_logicid(unsigned logical, unsigned *physical) { *physical = chips[logical].physical; return 0; }

int dcmi_get_device_pcie_info_v2(int card, int chip, struct pcie_info *info) {
    READY_CHIP;
    *info = (struct pcie_info){.vendor = 0x19e5, .bus = it->bus};
    return 0;
}

int dcmi_get_device_chip_info(int card, int chip, struct chip_info *info) {
    READY_CHIP;
    *info = (struct chip_info){.type = "Ascend", .version = "V1"};
    strcpy(info->name, it->name);
    return 0;
}

int dcmi_get_device_die_v2(int card, int chip, int type, unsigned *die) {
    READY_CHIP;
    for (int i = 0; i < 5; i++) die[i] = 0x42C711D0 + it->physical;
    return 0;
}

int dcmi_get_device_health(int card, int chip, unsigned *health) {
    if (hangs) sleep(120);
    READY_CHIP;
    *health = it->health;
    return 0;
}

int dcmi_get_device_errorcode_v2(int card, int chip, int *count, unsigned *codes, unsigned length) {
    READY_CHIP;
    memcpy(codes, it->codes, (*count = it->count) * sizeof *codes);
    return 0;
}

int dcmi_get_device_current_fault_event(int card, int chip, struct event *events, int length, int *count) {
    READY_CHIP;
    if (!has_events) return NOT_SUPPORTED;
    for (*count = 0; *count < it->count; ++*count)
        events[*count].content.fault =
            (struct fault){.id = it->codes[*count], .severity = it->severities[*count], .assertion = 1, .name = "an event"};
    return 0;
}

int dcmi_get_device_ecc_info(int card, int chip, int type, struct ecc_info *info) {
    READY_CHIP;
    if ((type == HBM) != (it->name[0] == '9')) return NOT_SUPPORTED;
    *info = (struct ecc_info){1, it->single, it->twice, it->single + 40, it->twice + 1};
    return 0;
}
