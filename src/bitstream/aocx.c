/* An AOCX is an ELF file, with another in one section, and a gzipped GBS in a section of that. */
#include "formats.h"

#include <kubefpga/base/text.h>

#include <gelf.h>
#define ZLIB_CONST
#include <zlib.h>

#define GZIP_MAGIC "\x1f\x8b"

enum {
    GZIP_WINDOW_BITS = 16 + MAX_WBITS, /* how zlib is told to expect a gzip wrapper */
};

DEFINE_CLEANUP(Elf *, elf_end)

bool aocx_recognise(struct bytes file)
{
    return bytes_begin_like(file, ELFMAG);
}

static void start_libelf(void)
{
    elf_version(EV_CURRENT);
}

static bool lies_within(struct bytes image, uint64_t offset, uint64_t size)
{
    return offset <= image.size && size <= image.size - offset;
}

/* Returns NULL unless the image holds all of its sections. */
static Elf *open_elf(struct bytes image)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    GElf_Ehdr header;

    pthread_once(&once, start_libelf);
    AUTO(elf_end) Elf *elf = elf_memory((char *)image.data, image.size);

    /* libelf takes a section table that was cut off for an empty one. */
    if (!elf || !gelf_getehdr(elf, &header) ||
        !lies_within(image, header.e_shoff, (uint64_t)header.e_shnum * header.e_shentsize))
        return NULL;
    for (Elf_Scn *section = elf_nextscn(elf, NULL); section; section = elf_nextscn(elf, section)) {
        GElf_Shdr place;

        if (!gelf_getshdr(section, &place) ||
            (place.sh_type != SHT_NOBITS && !lies_within(image, place.sh_offset, place.sh_size)))
            return NULL;
    }
    return STEAL(elf);
}

/* Has no bytes where the section is missing. */
static struct bytes find_section(Elf *elf, const char *name)
{
    const uint8_t *image = (const uint8_t *)elf_rawfile(elf, NULL);
    size_t names = 0;

    if (elf_getshdrstrndx(elf, &names) < 0)
        return (struct bytes){ 0 };
    for (Elf_Scn *section = elf_nextscn(elf, NULL); section; section = elf_nextscn(elf, section)) {
        GElf_Shdr place;

        if (gelf_getshdr(section, &place) && place.sh_type != SHT_NOBITS &&
            text_equal(elf_strptr(elf, names, place.sh_name), name))
            return (struct bytes){ image + place.sh_offset, place.sh_size };
    }
    return (struct bytes){ 0 };
}

/* A section's text has no terminator, and from some compilers a newline. */
static void read_text_section(Elf *elf, const char *name, char *text, size_t size)
{
    struct bytes section = find_section(elf, name);
    size_t length = section.size < size ? section.size : size - 1;

    if (length > 0)
        memcpy(text, section.data, length);
    text[length] = '\0';
    text_trim(text);
}

static bool has_another_member(const z_stream *stream)
{
    return stream->avail_in > 0 &&
           bytes_begin_like((struct bytes){ stream->next_in, stream->avail_in }, GZIP_MAGIC);
}

/* Sets *size. With no `out` it only measures; else `out` has room for what that found. */
static int gunzip(struct bytes gzip, uint8_t *out, size_t *size, struct error *err)
{
    z_stream stream = { .next_in = gzip.data, .avail_in = (uInt)gzip.size };
    int status = inflateInit2(&stream, GZIP_WINDOW_BITS);
    uint8_t chunk[32768] = { 0 };

    *size = 0;
    while (status == Z_OK && *size <= BITSTREAM_MAX_SIZE) {
        stream.next_out = chunk;
        stream.avail_out = sizeof chunk;
        status = inflate(&stream, Z_NO_FLUSH);

        size_t produced = sizeof chunk - stream.avail_out;

        if (out)
            memcpy(out + *size, chunk, produced);
        *size += produced;
        if (status == Z_STREAM_END && has_another_member(&stream))
            status = inflateReset(&stream);
    }

    const char *why = stream.msg ? stream.msg : zError(status);

    inflateEnd(&stream);
    if (*size > BITSTREAM_MAX_SIZE)
        return error_set(err, "the GBS inside the AOCX inflates to more than 1 GiB");
    if (status == Z_BUF_ERROR)
        return error_set(err, "the compressed GBS inside the AOCX is truncated");
    if (status != Z_STREAM_END)
        return error_set(err, "the compressed GBS inside the AOCX is damaged: %s", why);
    return 0;
}

static int parse_inner_gbs(struct bytes gzip, struct bitstream *bitstream, struct error *err)
{
    size_t size = 0;

    /* Measuring first means that an oversized or damaged stream costs no memory. */
    if (gunzip(gzip, NULL, &size, err) < 0)
        return -1;
    if (size == 0)
        return error_set(err, "the GBS inside the AOCX is empty");
    bitstream->inflated = pages_allocate(size, err);
    bitstream->inflated_size = size;
    if (!bitstream->inflated || gunzip(gzip, bitstream->inflated, &size, err) < 0)
        return -1;

    struct bytes gbs = { bitstream->inflated, size };

    if (!gbs_recognise(gbs))
        return error_set(err, "the AOCX's section .acl.gbs.gz holds no GBS");
    return gbs_parse(gbs, bitstream, err) < 0 ? error_wrap(err, "inside the AOCX") : 0;
}

static int explain_missing_image(const char *board, struct error *err)
{
    if (board[0] == '\0')
        return error_set(err, "it is an ELF file but no AOCX: it has no section .acl.fpga.bin");
    if (strcasestr(board, "emulator"))
        return error_set(err,
                         "the AOCX is an emulator build (board %s), which holds no bitstream; "
                         "compile it for the card",
                         board);
    return error_set(err,
                     "the AOCX for board %s holds no bitstream: it has no section "
                     ".acl.fpga.bin",
                     board);
}

static int parse_fpga_image(struct bytes image, struct bitstream *bitstream, struct error *err)
{
    AUTO(elf_end) Elf *elf = open_elf(image);

    if (!elf)
        return error_set(err, "the AOCX's section .acl.fpga.bin is truncated or damaged");

    struct bytes gzip = find_section(elf, ".acl.gbs.gz");

    if (gzip.size == 0)
        return error_set(err,
                         "the AOCX is for another board (%s), which is not loaded by partial "
                         "reconfiguration: it holds no GBS",
                         bitstream->board[0] ? bitstream->board : "unnamed");
    return parse_inner_gbs(gzip, bitstream, err);
}

int aocx_parse(struct bytes file, struct bitstream *bitstream, struct error *err)
{
    AUTO(elf_end) Elf *elf = open_elf(file);
    char hash[128];

    if (!elf)
        return error_set(err, "the AOCX is truncated or damaged: its ELF sections cannot be read");
    read_text_section(elf, ".acl.board", bitstream->board, sizeof bitstream->board);
    read_text_section(elf, ".acl.rand_hash", hash, sizeof hash);

    struct bytes image = find_section(elf, ".acl.fpga.bin");

    if (image.size == 0)
        return explain_missing_image(bitstream->board, err);
    if (parse_fpga_image(image, bitstream, err) < 0)
        return -1;
    if (hash[0] == '\0')
        return error_set(err, "the AOCX has no hash (section .acl.rand_hash) to name it by");
    if (bitstream_store_id_parse(hash, bitstream->store_id, err) < 0)
        return error_wrap(err, "the AOCX's hash (section .acl.rand_hash)");
    bitstream->format = BITSTREAM_AOCX;
    return 0;
}
