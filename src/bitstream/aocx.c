/* An AOCX is an ELF file, with another in one section, and a gzipped GBS in a section of that. */
#include "formats.h"
#include "snapshot.h"

#include <kubefpga/base/text.h>

#include <errno.h>
#include <gelf.h>
#include <sys/mman.h>
#include <sys/param.h>
#define ZLIB_CONST
#include <zlib.h>

#define GZIP_MAGIC "\x1f\x8b"

enum {
    GZIP_WINDOW_BITS = 16 + MAX_WBITS, /* how zlib is told to expect a gzip wrapper */
    MAX_TABLE_SIZE = 4 << 20,          /* of the sections, and of their names */
};

/* An ELF file of which only the headers and the sections' names are in memory. */
struct outline {
    struct extent file;
    uint8_t *image; /* as large as the file, but pages that are never written cost nothing */
    Elf *elf;
    size_t names; /* the index of their section */
};

static void outline_release(struct outline *outline)
{
    elf_end(outline->elf);
    if (outline->image)
        munmap(outline->image, outline->file.size);
}
#define AUTO_OUTLINE __attribute__((cleanup(outline_release)))

bool aocx_recognise(struct bytes head)
{
    return bytes_begin_like(head, ELFMAG);
}

static void start_libelf(void)
{
    elf_version(EV_CURRENT);
}

static bool lies_within(struct extent file, uint64_t offset, uint64_t size)
{
    return offset <= file.size && size <= file.size - offset;
}

/* libelf may keep what it has seen, so it starts over whenever there is more to see. */
static bool add_to_outline(struct outline *outline, uint64_t offset, uint64_t size)
{
    if (size > MAX_TABLE_SIZE || !lies_within(outline->file, offset, size))
        return false;
    elf_end(outline->elf);
    extent_read(outline->file, offset, outline->image + offset, size);
    outline->elf = elf_memory((char *)outline->image, outline->file.size);
    return outline->elf != NULL;
}

static bool read_tables(struct outline *outline)
{
    GElf_Ehdr header;
    GElf_Shdr names;

    /* A count of 0 stands for a larger one, which no AOCX has. */
    return add_to_outline(outline, 0, MIN(outline->file.size, sizeof header)) &&
           gelf_getehdr(outline->elf, &header) && header.e_shnum > 0 &&
           add_to_outline(outline, header.e_shoff, (uint64_t)header.e_shnum * header.e_shentsize) &&
           elf_getshdrstrndx(outline->elf, &outline->names) == 0 &&
           gelf_getshdr(elf_getscn(outline->elf, outline->names), &names) &&
           !(names.sh_flags & SHF_COMPRESSED) &&
           add_to_outline(outline, names.sh_offset, names.sh_size);
}

static bool holds_all_sections(const struct outline *outline)
{
    for (Elf_Scn *section = NULL; (section = elf_nextscn(outline->elf, section));) {
        GElf_Shdr place;

        if (!gelf_getshdr(section, &place))
            return false;
        if (place.sh_type != SHT_NOBITS &&
            !lies_within(outline->file, place.sh_offset, place.sh_size))
            return false;
    }
    return true;
}

/* The caller sets outline->file. Messages call the file `name`. */
static int read_outline(struct outline *outline, const char *name, struct error *err)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, start_libelf);

    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    /* cppcheck-suppress invalidFunctionArg ; an anonymous mapping has no descriptor */
    void *pages = mmap(NULL, outline->file.size, PROT_READ | PROT_WRITE, flags, -1, 0);

    if (pages == MAP_FAILED)
        return error_set_errno(err, "allocate %zu bytes", outline->file.size);
    outline->image = pages;
    if (!read_tables(outline) || !holds_all_sections(outline))
        return error_set(err, "%s is truncated or damaged: its ELF sections cannot be read", name);
    return 0;
}

/* Has no bytes where the section is missing. */
static struct extent find_section(const struct outline *outline, const char *name)
{
    struct extent file = outline->file;

    for (Elf_Scn *section = NULL; (section = elf_nextscn(outline->elf, section));) {
        GElf_Shdr place;

        if (gelf_getshdr(section, &place) && place.sh_type != SHT_NOBITS &&
            text_equal(elf_strptr(outline->elf, outline->names, place.sh_name), name))
            return (struct extent){ file.source, file.offset + place.sh_offset, place.sh_size };
    }
    return (struct extent){ .source = file.source };
}

/* A section's text has no terminator, and from some compilers a newline. */
static void read_text_section(const struct outline *outline, const char *name, char *text,
                              size_t size)
{
    text[extent_read(find_section(outline, name), 0, text, size - 1)] = '\0';
    text_trim(text);
}

static bool member_begins_at(struct extent gzip, size_t at)
{
    uint8_t magic[sizeof GZIP_MAGIC - 1];
    struct bytes start = { magic, extent_read(gzip, at, magic, sizeof magic) };

    return start.size > 0 && bytes_begin_like(start, GZIP_MAGIC);
}

struct inflation {
    uint8_t *head; /* gets the first GBS_HEAD_SIZE bytes, and the rest are only counted */
    struct snapshot *snapshot; /* where there is no head, this gets them all */
    size_t max_size;           /* it stops once it is past this */
    size_t size;
};

static int keep(struct inflation *inflation, const uint8_t *bytes, size_t count, struct error *err)
{
    size_t at = inflation->size;

    inflation->size += count;
    if (!inflation->head)
        return snapshot_append(inflation->snapshot, bytes, count, err);
    if (at < GBS_HEAD_SIZE)
        memcpy(inflation->head + at, bytes, MIN(count, GBS_HEAD_SIZE - at));
    return 0;
}

static int gunzip(struct extent gzip, struct inflation *inflation, struct error *err)
{
    z_stream stream = { 0 };
    int status = inflateInit2(&stream, GZIP_WINDOW_BITS);
    uint8_t input[16384];
    uint8_t output[32768] = { 0 };
    size_t read_up_to = 0;

    while (status == Z_OK && inflation->size <= inflation->max_size) {
        if (stream.avail_in == 0) {
            stream.next_in = input;
            stream.avail_in = (uInt)extent_read(gzip, read_up_to, input, sizeof input);
            read_up_to += stream.avail_in;
        }
        stream.next_out = output;
        stream.avail_out = sizeof output;
        status = inflate(&stream, Z_NO_FLUSH);
        if (keep(inflation, output, sizeof output - stream.avail_out, err) < 0) {
            inflateEnd(&stream);
            return -1;
        }
        if (status == Z_STREAM_END && member_begins_at(gzip, read_up_to - stream.avail_in))
            status = inflateReset(&stream);
    }

    const char *why = stream.msg ? stream.msg : zError(status);

    inflateEnd(&stream);
    if (inflation->size > inflation->max_size)
        return error_set_code(err, EFBIG,
                              "the GBS inside the AOCX inflates to more than the limit of %zu MiB",
                              inflation->max_size >> 20);
    if (status == Z_BUF_ERROR)
        return error_set(err, "the compressed GBS inside the AOCX is truncated");
    if (status != Z_STREAM_END)
        return error_set(err, "the compressed GBS inside the AOCX is damaged: %s", why);
    return 0;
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

static int find_in_image(struct extent image, const char *board, struct extent *gzip,
                         struct error *err)
{
    AUTO_OUTLINE struct outline outline = { .file = image };

    if (read_outline(&outline, "the AOCX's section .acl.fpga.bin", err) < 0)
        return -1;
    *gzip = find_section(&outline, ".acl.gbs.gz");
    if (gzip->size == 0)
        return error_set(err,
                         "the AOCX is for another board (%s), which is not loaded by partial "
                         "reconfiguration: it holds no GBS",
                         board[0] ? board : "unnamed");
    return 0;
}

/* What the ELF files say, apart from the GBS itself. */
struct wrapping {
    char hash[BITSTREAM_STORE_ID_SIZE];
    struct extent gzip;
};

static int unwrap(struct extent file, struct wrapping *wrapping, struct bitstream *bitstream,
                  struct error *err)
{
    AUTO_OUTLINE struct outline outline = { .file = file };
    char hash[128];

    if (read_outline(&outline, "the AOCX", err) < 0)
        return -1;
    read_text_section(&outline, ".acl.board", bitstream->board, sizeof bitstream->board);
    read_text_section(&outline, ".acl.rand_hash", hash, sizeof hash);

    struct extent image = find_section(&outline, ".acl.fpga.bin");

    if (image.size == 0)
        return explain_missing_image(bitstream->board, err);
    if (find_in_image(image, bitstream->board, &wrapping->gzip, err) < 0)
        return -1;
    if (hash[0] == '\0')
        return error_set(err, "the AOCX has no hash (section .acl.rand_hash) to name it by");
    if (bitstream_store_id_parse(hash, wrapping->hash, err) < 0)
        return error_wrap(err, "the AOCX's hash (section .acl.rand_hash)");
    return 0;
}

int aocx_survey(struct extent file, size_t max_size, struct bitstream *bitstream, struct error *err)
{
    AUTO_FREE uint8_t *start = xmalloc(GBS_HEAD_SIZE);
    struct inflation gbs = { .head = start, .max_size = max_size };
    struct wrapping wrapping = { 0 };

    if (unwrap(file, &wrapping, bitstream, err) < 0 || gunzip(wrapping.gzip, &gbs, err) < 0)
        return -1;

    struct bytes head = { start, MIN(gbs.size, GBS_HEAD_SIZE) };

    if (gbs.size == 0)
        return error_set(err, "the GBS inside the AOCX is empty");
    if (!gbs_recognise(head))
        return error_set(err, "the AOCX's section .acl.gbs.gz holds no GBS");
    if (gbs_survey(head, gbs.size, bitstream, err) < 0)
        return error_wrap(err, "inside the AOCX");
    bitstream->inflated_size = gbs.size;
    return 0;
}

int aocx_parse(struct bytes file, const char *folder, struct bitstream *bitstream,
               struct error *err)
{
    AUTO_SNAPSHOT struct snapshot inflated = SNAPSHOT_NONE;
    struct inflation gbs = { .snapshot = &inflated, .max_size = bitstream->inflated_size };
    struct source copy = { .copy = file.data };
    struct wrapping wrapping = { 0 };

    if (snapshot_begin(&inflated, folder, bitstream->inflated_size, err) < 0)
        return -1;
    bitstream->inflated = inflated.bytes;
    if (unwrap((struct extent){ &copy, 0, file.size }, &wrapping, bitstream, err) < 0 ||
        gunzip(wrapping.gzip, &gbs, err) < 0)
        return -1;
    if (gbs_parse((struct bytes){ bitstream->inflated, gbs.size }, bitstream, err) < 0)
        return error_wrap(err, "inside the AOCX");
    TEXT_COPY(bitstream->store_id, wrapping.hash);
    return 0;
}
