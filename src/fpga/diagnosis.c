#include "diagnosis.h"

#include "driver.h"

#include <kubefpga/base/text.h>

#include <errno.h>
#include <inttypes.h>

struct cause {
    int key;
    enum fpga_load_failure failure;
    const char *text;
};

static const struct cause errno_causes[] = {
    { EINVAL, FPGA_LOAD_REFUSED,
      "the driver refused the request's port number or size; check that the port was not released "
      "for SR-IOV, and that the kernel's FPGA driver suits the card" },
    { EFAULT, FPGA_LOAD_REFUSED,
      "the driver could not read the bitstream from memory; report this as a bug in kubefpga" },
    { ENOMEM, FPGA_LOAD_REFUSED,
      "the kernel has no memory for its copy of the bitstream; free some on the node" },
    { EBUSY, FPGA_LOAD_REFUSED, "another program is reconfiguring the card; try again" },
    { ENOTTY, FPGA_LOAD_REFUSED,
      "the FME's device node does not know the request; check that it belongs to the FPGA driver" },
    { ENODEV, FPGA_LOAD_CARD_FAULT,
      "the driver cannot find the port: the card was removed, or the port was released for "
      "SR-IOV" },
    { ETIMEDOUT, FPGA_LOAD_CARD_FAULT, "the card did not answer in time" },
    /* DFL does not pass on the secure load bit, so that failure may look like this. */
    { EIO, FPGA_LOAD_FILE_FAULT,
      "the card rejected the image and gave no reason; check that the file is whole and signed as "
      "the card demands" },
};

static const struct cause status_causes[] = {
    { LOAD_STATUS_CRC, FPGA_LOAD_FILE_FAULT,
      "a CRC error (the file is damaged or truncated; copy it again)" },
    { LOAD_STATUS_INCOMPATIBLE, FPGA_LOAD_FILE_FAULT,
      "an incompatible image (rebuild it for the card's static image)" },
    { LOAD_STATUS_SECURE_LOAD, FPGA_LOAD_FILE_FAULT,
      "a secure load error (sign the file with PACSign and a key that the card trusts)" },
    { LOAD_STATUS_OPERATION, FPGA_LOAD_CARD_FAULT, "an operation error" },
    { LOAD_STATUS_PROTOCOL, FPGA_LOAD_CARD_FAULT, "an IP protocol error" },
    { LOAD_STATUS_OVERFLOW, FPGA_LOAD_CARD_FAULT, "a FIFO overflow" },
    { LOAD_STATUS_TIMEOUT, FPGA_LOAD_CARD_FAULT, "a timeout" },
};

static int explain_status(uint64_t status, struct error *err)
{
    AUTO_BUFFER struct buffer list = { 0 };
    enum fpga_load_failure failure = FPGA_LOAD_CARD_FAULT;

    for (size_t i = 0; i < ARRAY_SIZE(status_causes); i++) {
        const struct cause *cause = &status_causes[i];

        if (!(status & (uint64_t)cause->key))
            continue;
        status &= ~(uint64_t)cause->key;
        buffer_printf(&list, "%s%s", list.length ? " and " : "", cause->text);
        /* A bad file can raise the other bits too, but not the other way round. */
        if (cause->failure == FPGA_LOAD_FILE_FAULT)
            failure = FPGA_LOAD_FILE_FAULT;
    }
    if (status)
        buffer_printf(&list, "%sunknown status bits 0x%" PRIx64, list.length ? " and " : "",
                      status);
    return error_set_code(err, failure, "the card reported %s", buffer_text(&list));
}

int diagnosis_explain(int error_number, uint64_t status, struct error *err)
{
    if (status)
        return explain_status(status, err);
    for (size_t i = 0; i < ARRAY_SIZE(errno_causes); i++) {
        if (errno_causes[i].key == error_number)
            return error_set_code(err, errno_causes[i].failure, "%s (%s)", errno_causes[i].text,
                                  strerrorname_np(error_number));
    }
    errno = error_number;
    error_set_errno(err, "the driver refused the load, and the kernel's log may say why");
    err->code = FPGA_LOAD_REFUSED;
    return -1;
}
