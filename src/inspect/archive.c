/* A static library, with GNU or BSD member names. */
#include <ar.h>

#include "inspect/scanner.h"

enum { MEMBER_NAME_BYTES = 255 };

/* Reads digits padded with spaces; false if the field holds anything else. */
static bool read_decimal(span field, uint64_t *value) {
    size_t i = 0;
    for (*value = 0; i < field.size && field.data[i] >= '0' && field.data[i] <= '9'; i++)
        *value = *value * 10 + (uint64_t)(field.data[i] - '0');
    bool has_digits = i > 0;
    while (i < field.size && field.data[i] == ' ')
        i++;
    return has_digits && i == field.size;
}

static span trim_name(span name) {
    size_t size = 0;
    while (size < name.size && size < MEMBER_NAME_BYTES && name.data[size] &&
           name.data[size] != '\n')
        size++;
    while (size && (name.data[size - 1] == ' ' || name.data[size - 1] == '/'))
        size--;
    return (span){name.data, size};
}

static span member_name(span field, span contents, span long_names) {
    uint64_t number;
    if (span_starts(field, "/", 1) && read_decimal(span_from(field, 1), &number) &&
        number < long_names.size)
        return trim_name(span_from(long_names, number));
    if (span_starts(field, "#1/", 3) && read_decimal(span_from(field, 3), &number) &&
        number <= contents.size)
        return trim_name((span){contents.data, number});
    return trim_name(field);
}

bool archive_scan(scanner *scan, span bytes) {
    span long_names = {0};
    for (size_t at = SARMAG; at < bytes.size;) {
        if (!span_holds(bytes, at, sizeof(struct ar_hdr)))
            return scanner_damaged(scan, "the archive is cut short in a member's header");
        const struct ar_hdr *header = (const struct ar_hdr *)(bytes.data + at);
        uint64_t size;
        if (memcmp(header->ar_fmag, ARFMAG, sizeof header->ar_fmag) != 0 ||
            !read_decimal((span){(const uint8_t *)header->ar_size, sizeof header->ar_size}, &size))
            return scanner_damaged(scan, "the archive's member at byte %zu is corrupt", at);
        at += sizeof *header;
        if (!span_holds(bytes, at, size))
            return scanner_damaged(scan, "the archive is cut short in a member");
        span contents = {bytes.data + at, size};
        span name = {(const uint8_t *)header->ar_name, sizeof header->ar_name};
        if (span_starts(name, "// ", 3))
            long_names = contents;
        scan->member = member_name(name, contents, long_names);
        if (!search_scan(scan, contents))
            return false;
        at += size + size % 2;
    }
    return true;
}
